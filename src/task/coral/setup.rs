//! Turns CORAL's setup commands into what an image installs, since a scoring has no network.

use super::files::Files;
use crate::domain::{Context, Result};
use crate::task::folder::{Folder, name_of};
use crate::task::{DEFAULT_IMAGE, python, rules, text};

const INSTALLERS: [&str; 4] = ["uv pip install ", "pip install ", "python -m pip install ", "python3 -m pip install "];

#[derive(Default)]
pub struct Setup {
    pub pip: Vec<String>,
    /// The folders, from the task's, that Python imports the task's own packages from.
    pub packages: Vec<String>,
    /// The commands that do something other than install Python packages.
    pub lines: Vec<String>,
}

impl Setup {
    /// Reads commands that run in the task's folder `within`.
    pub fn read(&mut self, lines: &[String], within: &str, files: &mut Files) -> Result<()> {
        for line in lines.iter().map(|line| line.trim()) {
            let arguments = INSTALLERS.iter().find_map(|installer| line.strip_prefix(installer));
            match arguments.filter(|_| !line.contains(['&', '|'])) {
                Some(arguments) if self.install(&rules::words(arguments)?, within, files)? => {}
                // The seed's dependencies are installed in any case.
                None if line.split_whitespace().take(2).eq(["uv", "sync"]) && !line.contains(['&', '|', ';']) => {}
                _ => self.lines.push(line.replace("uv pip install", "python3 -m pip install")),
            }
        }
        Ok(())
    }

    /// Takes over the arguments of `pip install`, unless they have an option that only pip can follow.
    fn install(&mut self, words: &[String], within: &str, files: &mut Files) -> Result<bool> {
        let known = ["-e", "--editable", "-r", "--requirement", "-q", "--quiet", "-U", "--upgrade"];
        if words.iter().any(|word| word.starts_with('-') && !known.contains(&word.as_str())) {
            return Ok(false);
        }
        for (index, word) in words.iter().enumerate().filter(|(_, word)| !word.starts_with('-')) {
            let path = if word.starts_with('/') { word.clone() } else { format!("./{within}/{word}") };
            match index.checked_sub(1).map(|before| words[before].as_str()) {
                Some("-r" | "--requirement") => self.add(python::requirements(&files.folder, &name_of(&path)?)?),
                before if matches!(before, Some("-e" | "--editable")) || word.starts_with(['.', '/']) => {
                    let name = files.name_of_package(&path)?;
                    self.add_project(&name, &files.folder)?;
                    let src = name_of(&format!("./{name}/src"))?;
                    self.packages.push(if files.folder.below(&src).next().is_some() { src } else { name });
                }
                _ => self.add([word.clone()]),
            }
        }
        Ok(true)
    }

    /// Adds the dependencies of the project in the folder `name`. Returns an image if the default's Python is too old.
    pub fn add_project(&mut self, name: &str, folder: &Folder) -> Result<Option<String>> {
        let Ok((_, file)) = folder.file(&format!("./{name}/pyproject.toml")) else { return Ok(None) };
        let source = text::read(&file.host_path)?;
        let table: toml::Table =
            source.parse().or_usage(|| format!("cannot read {}", text::show_path(&file.host_path)))?;
        let listed = table.get("project").and_then(|project| project.get("dependencies")?.as_array());
        self.add(listed.into_iter().flatten().filter_map(toml::Value::as_str).map(str::to_owned));
        Ok(Some(python::image_for(&source)).filter(|image| image != DEFAULT_IMAGE))
    }

    /// The harness stands in for `coral`. The published package of that name is another project's.
    fn add(&mut self, packages: impl IntoIterator<Item = String>) {
        self.pip.extend(packages.into_iter().filter(|entry| python::package_name(entry) != "coral"));
    }
}
