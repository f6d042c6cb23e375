//! Decides which of the files that many containers get are uploaded to each, and which go into a layer once.

use crate::runtime::archive::{Content, Entry};

/// Up to this much, an upload costs less than a layer.
pub const MAX_UPLOADED_BYTES: u64 = 128 << 10;
/// The size that each entry counts as at least.
const ENTRY_BYTES: u64 = 2 << 10;

/// Returns the entries for the layer, and those to upload.
///
/// The small files directly in `top` stay out of the layer, so that an edit to an evaluator does not copy its data again.
pub(super) fn split(entries: Vec<Entry>, top: &str) -> (Vec<Entry>, Vec<Entry>) {
    let size = |entry: &Entry| match &entry.content {
        Content::File { path, .. } => path.metadata().map_or(0, |file| file.len()).max(ENTRY_BYTES),
        _ => ENTRY_BYTES,
    };
    let fit = |is_counted: &dyn Fn(&&Entry) -> bool| {
        let mut entries = entries.iter().filter(is_counted);
        entries.try_fold(MAX_UPLOADED_BYTES, |left, entry| left.checked_sub(size(entry))).is_some()
    };
    let is_small_on_top = |entry: &Entry| {
        matches!(entry.content, Content::File { .. })
            && entry.name.rsplit_once('/').is_some_and(|(folder, _)| folder == top.trim_start_matches('/'))
            && size(entry) <= MAX_UPLOADED_BYTES / 2
    };
    if fit(&|_| true) {
        (Vec::new(), entries)
    } else if fit(&|entry| is_small_on_top(entry)) {
        entries.into_iter().partition(|entry| !is_small_on_top(entry))
    } else {
        (entries, Vec::new())
    }
}
