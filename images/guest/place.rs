//! Writes a file or a folder that the host sends, in place of whatever is at its path.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::frames::Host;
use crate::tree;
use crate::wire::Kind;

/// One file with no name is the path itself. It is written beside the path, so that no half version is ever there.
pub fn run(path: &Path) -> io::Result<()> {
    let draft = path.with_file_name(format!(".draft-{}", std::process::id()));
    let placed = receive(&draft).and_then(|()| {
        if draft.is_dir() {
            tree::remove(path)?;
        }
        fs::rename(&draft, path)
    });
    placed.inspect_err(|_| drop(tree::remove(&draft)))
}

fn receive(draft: &Path) -> io::Result<()> {
    let (mut host, mut file) = (Host::new()?, None);
    loop {
        let frame = host.receive()?.ok_or_else(|| io::Error::other("the host stopped sending"))?;
        match frame.kind {
            Kind::File => {
                let path = if frame.payload.is_empty() { draft.to_owned() } else { draft.join(frame.text()) };
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                file = Some(File::options().write(true).create_new(true).mode(frame.number).open(path)?);
            }
            Kind::Data => file.iter_mut().try_for_each(|file| file.write_all(&frame.payload))?,
            _ => return Ok(()),
        }
    }
}
