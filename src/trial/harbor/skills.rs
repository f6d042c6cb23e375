//! Tells the agent of the skills in a task's `skills_dir`, in the same words for every CLI.

use serde::Deserialize;

use crate::container::Container;
use crate::domain::{Result, text};
use crate::runtime::archive::{Content, Entry};

const MAX_BYTES: u64 = 64 << 20;
const MAX_SKILLS: usize = 200;

#[derive(Default, Deserialize)]
struct FrontMatter {
    name: Option<String>,
    description: Option<String>,
}

/// Returns the section of the prompt that lists the skills in `folder`. It is empty if there are none.
pub async fn section(container: &Container, folder: &str) -> Result<String> {
    let entries = container.get(folder, MAX_BYTES).await?;
    let mut lines: Vec<String> = entries.iter().filter_map(|entry| line(entry, folder)).take(MAX_SKILLS).collect();
    lines.sort();
    if lines.is_empty() {
        return Ok(String::new());
    }
    Ok(format!(
        "\n## Skills\n\nYou have these skills. To use one, read its file and follow it.\n\n{}\n",
        lines.join("\n")
    ))
}

fn line(entry: &Entry, folder: &str) -> Option<String> {
    let (Content::Bytes(bytes), name) = (&entry.content, entry.name.strip_suffix("/SKILL.md")?) else { return None };
    let (name, written) = (name.rsplit('/').next()?, text::decode_lossy(bytes));
    let front = written.strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
    let front: FrontMatter = front.and_then(|(yaml, _)| serde_saphyr::from_str(yaml).ok()).unwrap_or_default();
    let (title, description) = (front.name.as_deref().unwrap_or(name), front.description.unwrap_or_default());
    let line = format!("- {} ({folder}/{name}/SKILL.md): {description}", text::one_line(title, 100));
    Some(text::one_line(line.trim_end_matches([':', ' ']), 1500))
}
