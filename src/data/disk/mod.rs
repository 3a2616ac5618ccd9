//! Rows beyond memory: the spool that collects them, and the binned shards that it becomes.

pub(super) mod shards;
pub(super) mod spool;
