//! The files that sampled code lies in. Each is looked at when the first sample falls in it.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use perfscope_profile::profile::samples::{FileAddress, Module};

use crate::sys::sampling::elf::ElfHeaders;
use crate::sys::sampling::record::Mapping;

/// Addresses in further files are unknown.
const MOST_MODULES: usize = 10_000;

/// How many files are held open, in case they are gone by the time that their names are wanted.
const MOST_HELD: usize = 128;

/// An index into [`Files::modules`].
#[derive(Clone, Copy)]
pub(super) struct FileId(u32);

/// A file's path and inode. An inode's number may be reused, so the time of the last change follows.
type Identity = (PathBuf, u64, Option<(i64, i64)>);

pub(super) struct Files {
    pub(super) modules: Vec<Module>,
    headers: Vec<ElfHeaders>,
    ids: HashMap<Identity, FileId>,
    /// `None` inside a program, whose descriptors are not to be used up.
    pub(super) held: Option<Vec<File>>,
    began: SystemTime,
    #[cfg(all(
        feature = "unwind",
        any(target_arch = "x86_64", target_arch = "aarch64")
    ))]
    pub(super) unwinder: Option<perfscope_symbols::Unwinder>,
}

impl Files {
    pub(super) fn new(unwinds: bool) -> Files {
        debug_assert!(cfg!(feature = "unwind") || !unwinds);
        Files {
            modules: Vec::new(),
            headers: Vec::new(),
            ids: HashMap::new(),
            held: None,
            began: SystemTime::now(),
            #[cfg(all(
                feature = "unwind",
                any(target_arch = "x86_64", target_arch = "aarch64")
            ))]
            unwinder: unwinds.then(Default::default),
        }
    }

    pub(super) fn can_name(mapping: &Mapping) -> bool {
        mapping.inode != 0 || mapping.path == Path::new(Module::VDSO)
    }

    pub(super) fn address_in(&self, FileId(module): FileId, offset: u64) -> FileAddress {
        let address: u64 = self.headers[module as usize].address_of(offset);
        FileAddress { module, address }
    }

    pub(super) fn id_of(&mut self, mapping: &Mapping, thread: u32) -> Option<FileId> {
        Files::can_name(mapping).then_some(())?;
        let path = mapping.path.to_string_lossy();
        let path: &str = path.strip_suffix(" (deleted)").unwrap_or(&path);
        let found: Option<(PathBuf, Metadata)> = self.locate(mapping, thread);
        let changed = found.as_ref().map(|(_, it)| (it.mtime(), it.mtime_nsec()));
        let key = (path.into(), mapping.inode, changed);
        if let Some(&id) = self.ids.get(&key) {
            return Some(id);
        }
        let id =
            (self.modules.len() < MOST_MODULES).then_some(FileId(self.modules.len() as u32))?;
        let file: Option<File> = found.as_ref().and_then(|(path, _)| File::open(path).ok());
        let headers: ElfHeaders = file.as_ref().and_then(ElfHeaders::read).unwrap_or_default();
        self.modules.push(Module {
            path: path.to_owned(),
            build_id: headers.build_id.as_deref().map(Module::spell_build_id),
            stamp: (found.filter(|_| headers.build_id.is_none()))
                .and_then(|(_, it)| Module::stamp_of(&it)),
        });
        #[cfg(all(
            feature = "unwind",
            any(target_arch = "x86_64", target_arch = "aarch64")
        ))]
        if let Some(unwinder) = &mut self.unwinder {
            unwinder.add_module(match path {
                Module::VDSO => {
                    own_vdso().and_then(|image| perfscope_symbols::CallFrames::parse(&*image))
                }
                _ => file.as_ref().and_then(perfscope_symbols::CallFrames::read),
            });
        }
        if let Some(held) = self.held.as_mut().filter(|held| held.len() < MOST_HELD) {
            held.extend(file);
        }
        self.headers.push(headers);
        self.ids.insert(key, id);
        Some(id)
    }

    /// A path that leads to the very file that was mapped, even if it has been deleted or replaced,
    /// lies in another mount namespace, or was only ever in memory.
    fn locate(&self, mapping: &Mapping, thread: u32) -> Option<(PathBuf, Metadata)> {
        let relative: &Path = mapping.path.strip_prefix("/").ok()?;
        let process: PathBuf = format!("/proc/{thread}").into();
        let look = |path: PathBuf| {
            let found: Metadata = fs::metadata(&path).ok().filter(Metadata::is_file)?;
            Some((path, found))
        };
        let by_name = || [process.join("root").join(relative), mapping.path.clone()];
        let mapped: String = format!("map_files/{:x}-{:x}", mapping.start, mapping.end);
        let open = std::iter::once_with(|| fs::read_dir(process.join("fd")));
        let open = open.flatten().flatten().flatten().map(|entry| entry.path());
        let links = [process.join("exe"), process.join(mapped)]
            .into_iter()
            .chain(open);
        // On a stacked file system such as overlayfs, a mapping's inode may differ from its file's.
        // The file at that path is then trusted if it has not changed since sampling began.
        let began: i64 = self.began.duration_since(UNIX_EPOCH).ok()?.as_secs() as i64;
        let is_older = |found: &Metadata| found.ctime() < began;
        (by_name().into_iter().chain(links).filter_map(look))
            .find(|(_, found)| found.ino() == mapping.inode)
            .or_else(|| {
                by_name()
                    .into_iter()
                    .find_map(look)
                    .filter(|(_, it)| is_older(it))
            })
    }
}

/// The kernel gives every process the same one.
#[cfg(all(
    feature = "unwind",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
fn own_vdso() -> Option<Vec<u8>> {
    let own: Vec<Mapping> = super::address_space::read_mappings(std::process::id())?;
    let vdso: &Mapping = own.iter().find(|it| it.path == Path::new(Module::VDSO))?;
    let mut image: Vec<u8> = vec![0; (vdso.end - vdso.start) as usize];
    let memory: File = File::open("/proc/self/mem").ok()?;
    std::os::unix::fs::FileExt::read_exact_at(&memory, &mut image, vdso.start).ok()?;
    Some(image)
}
