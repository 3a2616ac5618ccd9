//! Chooses the instruction set once, from the processor and `HORNBEAM_SIMD`.

use std::sync::LazyLock;

use fearless_simd::Level;

use crate::error::{Error, Result};

const VARIABLE: &str = "HORNBEAM_SIMD";

/// The levels this processor runs, best first.
pub(crate) fn supported_levels() -> Vec<(&'static str, Level)> {
    let detected = Level::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    let levels = [
        ("avx512", detected.as_avx512().map(Level::Avx512)),
        ("avx2", detected.as_avx2().map(Level::Avx2)),
        ("portable", Some(Level::baseline())),
    ];
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    let levels = [("portable", Some(detected))];
    levels.into_iter().filter_map(|(name, level)| Some((name, level?))).collect()
}

/// `None` when the variable names no level. A level above the processor's gives the best it has.
static CHOSEN: LazyLock<Option<(&str, Level)>> = LazyLock::new(|| {
    let names = ["avx512", "avx2", "portable"];
    let ceiling = std::env::var(VARIABLE).unwrap_or_default();
    let first =
        if ceiling.is_empty() { 0 } else { names.iter().position(|&name| name == ceiling)? };
    supported_levels().into_iter().find(|(name, _)| names[first..].contains(name))
});

#[inline]
pub fn level() -> Level {
    CHOSEN.map_or(Level::baseline(), |(_, level)| level)
}

pub fn level_name() -> Result<&'static str> {
    CHOSEN
        .map(|(name, _)| name)
        .ok_or_else(|| Error::Value(format!("{VARIABLE} must be avx512, avx2 or portable")))
}

/// Compiles an expression once for each level and runs the chosen one. What it calls must be
/// `#[inline(always)]` to share the level, so it uses `for` loops: `fold` and `sum` may not be
/// inlined. `simd => ...` also binds the token for explicit vectors.
macro_rules! vectorised {
    ($simd:ident => $body:expr) => {
        fearless_simd::dispatch!($crate::kernels::level(), $simd => $body)
    };
    ($body:expr) => {
        fearless_simd::dispatch!($crate::kernels::level(), _ => $body)
    };
}
pub(crate) use vectorised;
