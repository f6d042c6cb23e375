//! Writes the files and folders that frames describe.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::wire::{Frame, Kind};

#[derive(Default)]
pub struct Layout {
    file: Option<File>,
}

impl Layout {
    /// Show it every frame. False if this one is about something else.
    pub fn take(&mut self, frame: &Frame) -> io::Result<bool> {
        let permissions = Permissions::from_mode(frame.number);
        if frame.kind != Kind::Data {
            // A file that is still open for writing cannot be executed.
            self.file = None;
        }
        match frame.kind {
            Kind::Folder => {
                fs::create_dir(frame.text())?;
                fs::set_permissions(frame.text(), permissions)?;
            }
            Kind::File => {
                let file = self.file.insert(OpenOptions::new().write(true).create_new(true).open(frame.text())?);
                file.set_permissions(permissions)?;
            }
            Kind::Link => frame.text().split_once('\0').map_or(Ok(()), |(path, target)| symlink(target, path))?,
            Kind::Data => self.file.iter_mut().try_for_each(|file| file.write_all(&frame.payload))?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}
