//! The plain data that crosses the kernel's perf_event interface.

/// The parts of `perf_event_attr` that counting and sampling need. See perf_event_open(2).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attributes {
    pub kind: u32,
    /// `config` to `config3`. A breakpoint's address and length are the second and third.
    pub config: [u64; 4],
    pub breakpoint_type: u32,
    pub exclude_user: bool,
    pub exclude_kernel: bool,
    pub exclude_hv: bool,
    pub exclude_guest: bool,
    pub exclude_host: bool,
    pub exclude_idle: bool,
    pub pinned: bool,
    pub exclusive: bool,
    pub disabled: bool,
    pub inherit: Inherit,
    /// Read the whole group through this descriptor.
    pub read_group: bool,
    /// Write an empty sample at every occurrence, which moves the ring's `data_head`.
    pub sample_each: bool,
    /// Write samples with call chains, and records of threads and of mapped code.
    pub sample_stacks: Option<StackSampling>,
}

/// Which of the tasks that the target goes on to start have the event too.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Inherit {
    #[default]
    Nothing,
    Threads,
    /// Threads and processes.
    Children,
    /// The same, and if it is disabled, it is enabled in a process at its `exec`.
    ChildrenFromExec,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StackSampling {
    pub rate: Rate,
    /// Whether each sample says how many occurrences it stands for.
    pub has_period: bool,
    /// Whether the kernel follows the frame pointer.
    pub has_chain: bool,
    /// How much of the stack a sample copies.
    pub stack_bytes: u32,
    pub ring_bytes: u64,
}

/// How often an event is sampled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    /// Once in this many occurrences, which for a clock are nanoseconds.
    Period(u64),
    /// About this many times a second. The kernel adapts the period, and gives it with each sample.
    Frequency(u64),
}

/// What an event watches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// The calling thread, on one CPU or on any.
    ThisThread { cpu: Option<u32> },
    /// A thread of this process, on one CPU or on any.
    Thread { id: u32, cpu: Option<u32> },
    /// Whatever runs on a CPU.
    Cpu(u32),
}

/// The fields of `perf_event_mmap_page` that are read here, at the kernel's offsets.
#[repr(C)]
pub(super) struct Header {
    _versions: [u32; 2],
    pub(super) lock: u32,
    pub(super) index: u32,
    pub(super) offset: i64,
    _times: [u64; 2],
    pub(super) capabilities: u64,
    pub(super) pmc_width: u16,
    _unread: [u8; 974],
    pub(super) data_head: u64,
    pub(super) data_tail: u64,
}

/// `cap_user_rdpmc`. Registers are read only on little-endian machines, where it is bit 2.
pub(super) const MAY_READ_REGISTER: u64 = 1 << 2;

/// How far `data_head` moves for a sample with no fields: one `perf_event_header`.
pub(crate) const EMPTY_SAMPLE_BYTES: u64 = 8;
