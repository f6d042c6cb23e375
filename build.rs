//! Builds what runs inside containers, for the library to embed.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let images = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("images");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-changed=images/guest");
    println!("cargo::rerun-if-changed=images/harness");
    compile_guest(&images.join("guest"), &out.join("guest"))?;
    fs::write(out.join("harness.rs"), list_harness(&images.join("harness"))?)?;
    Ok(())
}

/// Compiles the guest. It calls rustc directly, because `cargo install --git` ignores the configuration that
/// would ask for static linking.
fn compile_guest(source: &Path, binary: &Path) -> Result<(), Box<dyn Error>> {
    let options = ["target-feature=+crt-static", "opt-level=s", "lto=fat", "panic=abort", "strip=symbols"];
    // A relative source path keeps the checkout's place out of the binary, and so out of the images' tags.
    let status = Command::new(env::var("RUSTC")?)
        .current_dir(source)
        .args(["main.rs", "--crate-name=guest", "--edition=2024", "--target", &env::var("TARGET")?])
        .args(options.iter().flat_map(|option| ["-C", option]))
        .arg("-o")
        .arg(binary)
        .status()?;
    if !status.success() {
        return Err("cannot build the static guest; it needs Linux and glibc's static archive \
                    (libc6-dev on Debian and Ubuntu, glibc-static on Fedora)"
            .into());
    }
    Ok(())
}

/// Returns an expression of type `&[(&str, &[u8])]` that holds each Python file's relative path and bytes.
fn list_harness(root: &Path) -> Result<String, Box<dyn Error>> {
    let mut entries = Vec::new();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "py") {
                entries.push(format!("({:?}, include_bytes!({path:?}).as_slice()),", path.strip_prefix(root)?));
            }
        }
    }
    entries.sort();
    Ok(format!("&[{}]", entries.concat()))
}
