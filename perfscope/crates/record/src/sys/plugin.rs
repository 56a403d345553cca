//! The shared object that this copy of the library is in, if it is not in the program itself.

use std::path::{Path, PathBuf};

pub(crate) struct Plugin {
    path: PathBuf,
    inode: u64,
}

impl Plugin {
    /// Whether this copy is in one, even one that cannot be kept loaded.
    pub(crate) fn is_this_one() -> bool {
        platform::this_object().is_some()
    }

    /// Keeps `dlclose` from unmapping the plug-in. Every counted thread calls into it as it ends,
    /// and nothing can tell when the last such call has returned.
    pub(crate) fn keep_loaded() -> Option<Plugin> {
        let path: PathBuf = std::path::absolute(platform::keep_loaded()?).ok()?;
        Some(Plugin {
            inode: inode(&path)?,
            path,
        })
    }

    /// The plug-in's path, if another file now has it.
    pub fn replaced(&self) -> Option<&Path> {
        (inode(&self.path)? != self.inode).then_some(&self.path)
    }
}

#[cfg(unix)]
fn inode(path: &Path) -> Option<u64> {
    Some(std::os::unix::fs::MetadataExt::ino(&path.metadata().ok()?))
}

#[cfg(not(unix))]
fn inode(_path: &Path) -> Option<u64> {
    None
}

#[cfg(all(target_os = "linux", not(target_feature = "crt-static"), not(miri)))]
mod platform {
    use std::ffi::{CStr, OsStr, c_void};
    use std::os::unix::ffi::OsStrExt;

    /// `None` if it is the program.
    pub(super) fn this_object() -> Option<libc::Dl_info> {
        let this: libc::Dl_info = object_at(keep_loaded as fn() -> _ as _)?;
        // SAFETY: the call has no preconditions.
        let program: Option<libc::Dl_info> =
            object_at(unsafe { libc::getauxval(libc::AT_PHDR) } as _);
        (program.is_none_or(|program| program.dli_fbase != this.dli_fbase)).then_some(this)
    }

    pub(super) fn keep_loaded() -> Option<&'static OsStr> {
        // The name given for the program is its first argument, which its caller chose, and `dlopen`
        // would open that file.
        let this: libc::Dl_info = this_object()?;
        // SAFETY: `dladdr` fills in a C string that lives as long as the object. `RTLD_NOLOAD`
        // loads nothing, so no constructor runs; `dlerror` keeps a failure from the program.
        unsafe {
            let flags: libc::c_int = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
            if libc::dlopen(this.dli_fname, flags).is_null() {
                libc::dlerror();
                return None;
            }
            Some(OsStr::from_bytes(CStr::from_ptr(this.dli_fname).to_bytes()))
        }
    }

    fn object_at(address: *const c_void) -> Option<libc::Dl_info> {
        // SAFETY: the structure holds only pointers, for which null is valid, and the address is
        // only compared.
        unsafe {
            let mut object: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address, &mut object) != 0).then_some(object)
        }
    }
}

#[cfg(not(all(target_os = "linux", not(target_feature = "crt-static"), not(miri))))]
mod platform {
    pub(super) fn this_object() -> Option<()> {
        None
    }

    pub(super) fn keep_loaded() -> Option<&'static std::ffi::OsStr> {
        None
    }
}
