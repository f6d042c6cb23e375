//! The `sandbox` binary.

fn main() -> std::process::ExitCode {
    // This fixes the size above which glibc uses mmap. Otherwise glibc raises it, and each thread then keeps the memory
    // of the solutions that it freed.
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets a number, and no other thread exists yet.
    unsafe {
        nix::libc::mallopt(nix::libc::M_MMAP_THRESHOLD, 1 << 20)
    };
    sandbox::command_line()
}
