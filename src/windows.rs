//! What only Windows needs: access lists, and the user's `PATH`.

use std::{io, path::Path};

use interprocess::os::windows::security_descriptor::{AsSecurityDescriptor, SecurityDescriptor};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use widestring::{U16CString, u16cstr};
use windows_sys::Win32::{
    Security::{DACL_SECURITY_INFORMATION, PROTECTED_DACL_SECURITY_INFORMATION, SetFileSecurityW},
    UI::WindowsAndMessaging::{
        HWND_BROADCAST, SMTO_ABORTIFHUNG, SendMessageTimeoutW, WM_SETTINGCHANGE,
    },
};

/// The SID of this process's user. What an elevated process creates is owned by a group instead.
pub fn user() -> io::Result<String> {
    let pid = Pid::from_u32(std::process::id());
    let mut system = System::new();
    let with_user = ProcessRefreshKind::nothing().with_user(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, with_user);
    let user = system.process(pid).and_then(|process| process.user_id());
    user.map(|sid| sid.to_string()).ok_or_else(|| io::Error::other("this process has no user"))
}

/// Lets in this user and the system, and passes that on to whatever is created inside.
pub fn user_only() -> io::Result<SecurityDescriptor> {
    let list = format!("D:P(A;OICI;FA;;;{})(A;OICI;FA;;;SY)", user()?);
    SecurityDescriptor::deserialize(&U16CString::from_str_truncate(list))
}

pub fn make_private(folder: &Path) -> io::Result<()> {
    let path = U16CString::from_os_str_truncate(folder);
    let access = user_only()?;
    let parts = DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION;
    // SAFETY: the path ends in a nul, and both it and the descriptor outlive the call.
    match unsafe { SetFileSecurityW(path.as_ptr(), parts, access.as_sd().cast_mut()) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Puts `folder` on the `PATH` of the user's later terminals, or takes it off.
pub fn set_on_path(folder: &Path, is_wanted: bool) -> io::Result<()> {
    let key = windows_registry::CURRENT_USER.create("Environment")?;
    let has_path = key.values()?.any(|(name, _)| name.eq_ignore_ascii_case("Path"));
    let path = if has_path { key.get_string("Path")? } else { String::new() };
    let folder = folder.to_string_lossy();
    let mut entries: Vec<_> = if path.is_empty() { Vec::new() } else { path.split(';').collect() };
    match (entries.iter().position(|entry| entry.eq_ignore_ascii_case(&folder)), is_wanted) {
        (None, true) => entries.push(&folder),
        (Some(at), false) => _ = entries.remove(at),
        _ => return Ok(()),
    }
    key.set_expand_string("Path", entries.join(";"))?;
    let what = u16cstr!("Environment").as_ptr() as isize;
    let limit_ms = 1_000;
    // SAFETY: the string is static, and the result may be left out.
    unsafe {
        SendMessageTimeoutW(
            HWND_BROADCAST,
            WM_SETTINGCHANGE,
            0,
            what,
            SMTO_ABORTIFHUNG,
            limit_ms,
            std::ptr::null_mut(),
        );
    }
    Ok(())
}
