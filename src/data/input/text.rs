//! Strings in someone else's memory, laid out as Arrow's string views.

use crate::data::input::chunk::{Bytes, Chunk, Validity};

/// A length, then either the text itself or a prefix, a buffer's number and a position in it.
pub(in crate::data) type View = [u8; 16];

const LONGEST_INLINE: usize = 12;

#[derive(Clone)]
pub struct Strings {
    pub views: Bytes,
    pub buffers: Vec<Bytes>,
    pub validity: Option<Validity>,
}

#[derive(Clone)]
pub struct TextChunk {
    pub strings: Strings,
    /// Each row's position in `strings`, where those are a dictionary. A negative one is missing.
    pub keys: Option<Chunk>,
}

impl Strings {
    pub(in crate::data) fn views(&self) -> &[View] {
        self.views.as_chunks().0
    }

    pub(in crate::data) fn text<'a>(&'a self, view: &'a View) -> &'a [u8] {
        if is_inline(view) {
            &view[4..][..field(view, 0)]
        } else {
            &self.buffers[field(view, 2)][field(view, 3)..][..field(view, 0)]
        }
    }

    /// The string at `position`, unless it is null or there is none.
    pub(in crate::data) fn get(&self, position: usize) -> Option<&[u8]> {
        let mut view = [Some(self.views().get(position)?)];
        if let Some(validity) = &self.validity {
            validity.mask(position, &mut view, None);
        }
        view[0].map(|view| self.text(view))
    }
}

impl TextChunk {
    pub(in crate::data) fn n_rows(&self) -> usize {
        self.keys.as_ref().map_or(self.strings.views().len(), |keys| keys.n_rows)
    }
}

pub(in crate::data) fn is_inline(view: &View) -> bool {
    field(view, 0) <= LONGEST_INLINE
}

/// The view of a string that is short enough to lie within one.
pub(in crate::data) fn inline_view(text: &[u8]) -> Option<View> {
    let mut view = [0; 16];
    view[4..].get_mut(..text.len())?.copy_from_slice(text);
    view[..4].copy_from_slice(&(text.len() as u32).to_ne_bytes());
    Some(view)
}

fn field(view: &View, index: usize) -> usize {
    u32::from_ne_bytes(view.as_chunks().0[index]) as usize
}
