//! Finds the files that hold a module's code and symbols, and makes sure that they are its own.

use std::io;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use object::{Object, ObjectSection};
use perfscope_profile::profile::samples::Module;

/// Where distributions install debug files.
const DEBUG_DIRECTORY: &str = "/usr/lib/debug";

/// An ELF file. It is mapped, since little of a large one is read.
pub(super) struct Binary {
    pub(super) path: PathBuf,
    bytes: Mmap,
    pub(super) build_id: Option<String>,
    stamp: Option<String>,
}

impl Binary {
    pub(super) fn read(path: &Path) -> io::Result<Binary> {
        // The path is from a profile, and reading a pipe or a device might never end.
        let found = path.metadata()?;
        if !found.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        // SAFETY: linkers and package managers replace a file and leave the old one as it is. The
        // reader of debug information maps it too.
        let bytes: Mmap = unsafe { Mmap::map(&std::fs::File::open(path)?) }?;
        let file = object::File::parse(&*bytes)
            .map_err(|cause| io::Error::other(format!("it is not an ELF file: {cause}")))?;
        Ok(Binary {
            path: path.to_owned(),
            build_id: file.build_id().ok().flatten().map(Module::spell_build_id),
            stamp: Module::stamp_of(&found),
            bytes,
        })
    }

    /// The file at the module's own path, or why that is of no use.
    pub(super) fn of(module: &Module) -> Result<Binary, String> {
        let binary: Binary = Binary::read(Path::new(&module.path))
            .map_err(|cause| format!("it cannot be read: {cause}"))?;
        match (&module.build_id, &module.stamp) {
            _ if binary.is(module) => Ok(binary),
            (Some(id), _) => Err(format!(
                "it has been rebuilt or replaced since the run, which had build id {id}"
            )),
            (None, Some(_)) => Err("it has no build id, and has changed since the run".to_owned()),
            (None, None) => Err("nothing shows that it is the file that ran".to_owned()),
        }
    }

    pub(super) fn is(&self, module: &Module) -> bool {
        match module.build_id {
            Some(_) => self.build_id == module.build_id,
            None => self.build_id.is_none() && self.stamp.is_some() && self.stamp == module.stamp,
        }
    }

    pub(super) fn parse(&self) -> Option<object::File<'_>> {
        object::File::parse(&*self.bytes).ok()
    }

    /// A debug file lists the sections of its binary, but has them empty.
    pub(super) fn has(&self, section: &str) -> bool {
        let is_filled = |file: object::File| {
            let range: Option<(u64, u64)> = file.section_by_name(section)?.file_range();
            range.filter(|&(_, size)| size > 0)
        };
        self.parse().and_then(is_filled).is_some()
    }
}

/// A debug file for `module`, looked for where gdb would: by build id, and by the name in `binary`.
pub(super) fn separate_debug_file(module: &Module, binary: Option<&Binary>) -> Option<Binary> {
    let id: &str = module.build_id.as_deref()?;
    let (first, rest) = id.split_at_checked(2)?;
    let mut paths: Vec<PathBuf> =
        vec![format!("{DEBUG_DIRECTORY}/.build-id/{first}/{rest}.debug").into()];
    if let Some(binary) = binary
        && let Some(directory) = binary.path.parent()
        && let Ok(Some((name, _))) = binary.parse()?.gnu_debuglink()
    {
        let name: &str = &String::from_utf8_lossy(name);
        paths.extend([directory.join(name), directory.join(".debug").join(name)]);
    }
    let mut found = paths.iter().filter_map(|path| Binary::read(path).ok());
    found.find(|file| file.is(module))
}
