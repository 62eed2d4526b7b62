//! glibc's allocator.

/// By default a thread's heap grows a page or two at a time, with a system call for each, and shrinks again at once.
#[allow(unsafe_code)]
pub fn grow_in_large_steps() {
    #[cfg(target_env = "gnu")]
    for parameter in [nix::libc::M_TOP_PAD, nix::libc::M_MMAP_THRESHOLD] {
        // SAFETY: the call takes two integers, and is made before any other thread is started.
        unsafe { nix::libc::mallopt(parameter, 1 << 20) };
    }
}
