//! Steps from a frame to its caller by a file's unwind tables, which need no frame pointers and
//! which stripping leaves.

use std::fs::File;

#[cfg(target_arch = "aarch64")]
use framehop::aarch64::PtrAuthMask;
use framehop::{
    CacheNative, ExplicitModuleSectionInfo, FrameAddress, MayAllocateDuringUnwind, Module,
    UnwindRegsNative, Unwinder as _, UnwinderNative,
};
use object::{Object, ObjectSection, ReadCache, ReadRef};
use perfscope_profile::profile::samples::FileAddress;

/// One file's tables. They are copies, since the file may be overwritten while its program runs.
pub struct CallFrames(UnwinderNative<Vec<u8>, MayAllocateDuringUnwind>);

impl CallFrames {
    pub fn read(file: &File) -> Option<CallFrames> {
        CallFrames::parse(&ReadCache::new(file))
    }

    pub fn parse<'a>(image: impl ReadRef<'a>) -> Option<CallFrames> {
        let file = object::File::parse(image).ok()?;
        let range = |name: &str| {
            let section = file.section_by_name(name)?;
            Some(section.address()..section.address().checked_add(section.size())?)
        };
        let data = |name: &str| Some(file.section_by_name(name)?.data().ok()?.to_vec());
        let sections = ExplicitModuleSectionInfo {
            text_svma: range(".text"),
            got_svma: range(".got"),
            eh_frame_svma: range(".eh_frame"),
            eh_frame: data(".eh_frame"),
            eh_frame_hdr_svma: range(".eh_frame_hdr"),
            eh_frame_hdr: data(".eh_frame_hdr"),
            ..ExplicitModuleSectionInfo::default()
        };
        // Each file has an unwinder of its own, which goes by the file's addresses. So one serves
        // every process that has the file, wherever it is loaded.
        let mut unwinder = UnwinderNative::new();
        unwinder.add_module(Module::new(String::new(), 0..u64::MAX, 0, sections));
        Some(CallFrames(unwinder))
    }
}

/// The state of one sample, as far as it has been unwound.
pub struct Walk<'a> {
    registers: UnwindRegsNative,
    stack_start: u64,
    stack: &'a [u64],
    is_at_sample: bool,
}

impl Walk<'_> {
    /// Takes the instruction, stack and frame pointers and the link register, and a copy of the stack.
    pub fn new([instruction, stack_start, frame, link]: [u64; 4], stack: &[u64]) -> Walk<'_> {
        #[cfg(target_arch = "x86_64")]
        let (registers, _unused) = (UnwindRegsNative::new(instruction, stack_start, frame), link);
        #[cfg(target_arch = "aarch64")]
        let (registers, _unused) = {
            // A return address may be signed in the bits that no address uses.
            let mask = PtrAuthMask::from_max_known_address((1 << 48) - 1);
            (
                UnwindRegsNative::new_with_ptr_auth_mask(mask, link, stack_start, frame),
                instruction,
            )
        };
        Walk {
            registers,
            stack_start,
            stack,
            is_at_sample: true,
        }
    }
}

pub enum Step {
    /// An address in the process.
    ReturnsTo(u64),
    Outermost,
    /// The file has no tables, or the copy of the stack has run out.
    Unknown,
}

#[derive(Default)]
pub struct Unwinder {
    modules: Vec<Option<CallFrames>>,
    cache: CacheNative<MayAllocateDuringUnwind>,
}

impl Unwinder {
    /// Modules are numbered in the order in which they are added.
    pub fn add_module(&mut self, frames: Option<CallFrames>) {
        self.modules.push(frames);
    }

    /// `at` is the sampled address, or after the first step the last byte of a call.
    pub fn step(&mut self, walk: &mut Walk, at: FileAddress) -> Step {
        let address: Option<FrameAddress> = match std::mem::take(&mut walk.is_at_sample) {
            true => Some(FrameAddress::InstructionPointer(at.address)),
            false => FrameAddress::from_return_address(at.address.wrapping_add(1)),
        };
        let (Some(Some(CallFrames(tables))), Some(address)) =
            (self.modules.get(at.module as usize), address)
        else {
            return Step::Unknown;
        };
        let mut read_stack = |address: u64| {
            let index = address
                .checked_sub(walk.stack_start)
                .and_then(|it| usize::try_from(it / 8).ok());
            index
                .and_then(|index| walk.stack.get(index).copied())
                .ok_or(())
        };
        match tables.unwind_frame(
            address,
            &mut walk.registers,
            &mut self.cache,
            &mut read_stack,
        ) {
            Ok(Some(address)) => Step::ReturnsTo(address),
            Ok(None) => Step::Outermost,
            Err(_) => Step::Unknown,
        }
    }
}
