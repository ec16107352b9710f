//! Whether other machines may be able to reach a folder.

use std::path::Path;

/// The kind of network file system that `path` is on, if it is on one. FUSE counts, because sshfs and
/// the shared folders of virtual machines cannot be told from its other uses.
#[cfg(target_os = "linux")]
pub fn network_file_system(path: &Path) -> Option<&'static str> {
    // The numbers are those of `statfs(2)`, or of the file system's own headers.
    match rustix::fs::statfs(path).ok()?.f_type as u32 {
        0x6969 => Some("NFS"),
        0x517b | 0xff53_4d42 | 0xfe53_4d42 => Some("SMB"),
        0x5346_414f | 0x6b41_4653 => Some("AFS"),
        0x0102_1997 => Some("9P"),
        0x00c3_6400 => Some("Ceph"),
        0x7375_7245 => Some("Coda"),
        0x0bd0_0bd0 => Some("Lustre"),
        0x4750_4653 => Some("GPFS"),
        0x1983_0326 => Some("BeeGFS"),
        0x0116_1970 => Some("GFS2"),
        0x7461_636f => Some("OCFS2"),
        0x786f_4256 => Some("vboxsf"),
        0x6573_5546 => Some("FUSE"),
        _ => None,
    }
}

#[cfg(all(unix, not(target_os = "linux")))]
pub fn network_file_system(path: &Path) -> Option<&'static str> {
    /// From `sys/mount.h`.
    const MNT_LOCAL: u64 = 0x1000;

    let flags = u64::from(rustix::fs::statfs(path).ok()?.f_flags);
    if flags & MNT_LOCAL == 0 { Some("a network volume") } else { None }
}

#[cfg(windows)]
pub fn network_file_system(path: &Path) -> Option<&'static str> {
    use std::path::{Component, Prefix};

    // A mapped drive resolves to its share.
    match path.canonicalize().ok()?.components().next()? {
        Component::Prefix(prefix) if matches!(prefix.kind(), Prefix::VerbatimUNC(..)) => {
            Some("a network share")
        }
        _ => None,
    }
}
