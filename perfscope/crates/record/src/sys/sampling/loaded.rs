//! The program and the shared libraries that are loaded, as the dynamic linker lists them.

use std::ops::Range;
use std::path::{Path, PathBuf};

use perfscope_profile::profile::samples::Module;
pub use platform::changes;
pub(crate) use platform::objects;
where_sampling_works! {
    pub(super) use platform::build_id;
}

/// How many objects have ever been loaded, and unloaded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Changes {
    pub(crate) loads: u64,
    pub(crate) unloads: u64,
}

pub struct Object {
    /// As it was loaded, and so perhaps relative. `None` for the program itself.
    pub name: Option<PathBuf>,
    pub build_id: Vec<u8>,
    /// What was added to the file's own addresses.
    pub(crate) bias: u64,
    pub code: Vec<Range<u64>>,
}

impl Object {
    pub(crate) fn describe(&self) -> Module {
        // This link leads to the running file even after it has been replaced.
        let file: &Path = (self.name.as_deref()).unwrap_or(Path::new("/proc/self/exe"));
        let path: PathBuf = match &self.name {
            None => file.read_link().unwrap_or_else(|_| file.to_owned()),
            // The kernel's own library has a name, and no file.
            Some(name) if !name.to_string_lossy().contains('/') && !name.exists() => {
                Module::VDSO.into()
            }
            Some(name) => std::path::absolute(name).unwrap_or_else(|_| name.clone()),
        };
        let path = path.to_string_lossy();
        let has_id: bool = !self.build_id.is_empty();
        Module {
            path: path.strip_suffix(" (deleted)").unwrap_or(&path).to_owned(),
            build_id: has_id.then(|| Module::spell_build_id(&self.build_id)),
            stamp: (file.metadata().ok().filter(|_| !has_id)).and_then(|it| Module::stamp_of(&it)),
        }
    }
}

#[cfg(all(target_os = "linux", target_pointer_width = "64", not(miri)))]
mod platform {
    use std::ffi::{CStr, OsStr, c_int, c_void};
    use std::os::unix::ffi::OsStrExt;
    use std::{ptr, slice};

    use super::{Changes, Object};
    use crate::sys::forks;

    const NT_GNU_BUILD_ID: usize = 3;

    pub fn changes() -> Changes {
        let mut changes = Changes::default();
        visit(&mut |info| {
            (changes.loads, changes.unloads) = (info.dlpi_adds, info.dlpi_subs);
            false
        });
        changes
    }

    /// The objects in the order of their loading.
    pub(crate) fn objects() -> Vec<Object> {
        let mut objects = Vec::new();
        visit(&mut |info| {
            // SAFETY: this is the linker's own description, and the object stays loaded meanwhile.
            objects.push(unsafe { describe(info) });
            true
        });
        objects
    }

    type Visitor<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;

    /// Goes on for as long as `visitor` gives true.
    fn visit(mut visitor: Visitor) {
        unsafe extern "C" fn call(
            info: *mut libc::dl_phdr_info,
            _: usize,
            to: *mut c_void,
        ) -> c_int {
            // SAFETY: `to` is the visitor below, and the linker's pointer is valid for this call.
            c_int::from(!unsafe { (*to.cast::<Visitor>())(&*info) })
        }
        // The linker holds a lock meanwhile, which a forked child would find held for ever.
        // SAFETY: the visitor outlives the call.
        forks::excluded_from(|| unsafe {
            libc::dl_iterate_phdr(Some(call), (&raw mut visitor).cast())
        });
    }

    /// # Safety
    /// `info` must describe an object that stays loaded during the call.
    unsafe fn describe(info: &libc::dl_phdr_info) -> Object {
        // SAFETY: the linker gives this many headers, and a C string, unless their pointers are null.
        let (headers, name): (&[libc::Elf64_Phdr], &[u8]) = unsafe {
            (
                (info.dlpi_phdr.as_ref())
                    .map(|_| slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()))
                    .unwrap_or_default(),
                (info.dlpi_name.as_ref())
                    .map(|_| CStr::from_ptr(info.dlpi_name).to_bytes())
                    .unwrap_or_default(),
            )
        };
        let extent = |header: &libc::Elf64_Phdr| {
            let start: u64 = info.dlpi_addr.wrapping_add(header.p_vaddr);
            start..start.saturating_add(header.p_memsz)
        };
        let segments = |flag: u32| {
            let loaded = headers.iter().filter(|it| it.p_type == libc::PT_LOAD);
            loaded.filter(move |it| it.p_flags & flag != 0).map(extent)
        };
        let id_in = |header: &libc::Elf64_Phdr| {
            let notes = extent(header);
            segments(libc::PF_R).find(|it| it.start <= notes.start && notes.end <= it.end)?;
            let start: *const u8 = ptr::with_exposed_provenance(notes.start as usize);
            // SAFETY: the notes lie within a segment that is mapped for reading.
            let notes: &[u8] = unsafe { slice::from_raw_parts(start, header.p_memsz as usize) };
            build_id(notes, header.p_align)
        };
        let mut notes = headers.iter().filter(|it| it.p_type == libc::PT_NOTE);
        // glibc gives the program no name. musl gives the one that it was started by.
        // SAFETY: the call has no preconditions.
        let own_headers: u64 = unsafe { libc::getauxval(libc::AT_PHDR) };
        let is_program: bool = info.dlpi_phdr.addr() as u64 == own_headers;
        Object {
            name: (!is_program).then(|| OsStr::from_bytes(name).into()),
            build_id: notes.find_map(id_in).unwrap_or_default().to_vec(),
            bias: info.dlpi_addr,
            code: segments(libc::PF_X).collect(),
        }
    }

    /// Each note has the lengths of its name and its content, its type, and then those two.
    pub(crate) fn build_id(mut notes: &[u8], alignment: u64) -> Option<&[u8]> {
        let alignment: usize = if alignment == 8 { 8 } else { 4 };
        loop {
            let field = |index: usize| {
                let bytes: [u8; 4] = *notes.get(index * 4..)?.first_chunk()?;
                Some(u32::from_ne_bytes(bytes) as usize)
            };
            let name_end: usize = 12 + field(0)?;
            let start: usize = name_end.next_multiple_of(alignment);
            let end: usize = start + field(1)?;
            if field(2)? == NT_GNU_BUILD_ID && notes.get(12..name_end)? == b"GNU\0" {
                return notes.get(start..end);
            }
            notes = notes.get(end.next_multiple_of(alignment)..)?;
        }
    }
}

#[cfg(not(all(target_os = "linux", target_pointer_width = "64", not(miri))))]
mod platform {
    use super::{Changes, Object};

    pub fn changes() -> Changes {
        Changes::default()
    }

    pub(crate) fn objects() -> Vec<Object> {
        Vec::new()
    }
}
