//! What a source of samples reports, and how it is parsed from a ring. The layouts are those under
//! "MMAP layout" in perf_event_open(2), for the fields that `kernel::linux` asks for.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use perf_event_open_sys::bindings;

/// From here up, an entry of a call chain is no address: it says whose addresses follow.
const FIRST_MARKER: u64 = -4095_i64 as u64;

/// After any record but a sample come the thread, the time, two ids and the CPU.
const TRAILER_WORDS: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Thread {
    pub process: u32,
    pub id: u32,
}

#[derive(Debug, PartialEq)]
pub enum Record<'a> {
    Sample(Sample<'a>),
    /// Code has been mapped into this process.
    Mapped(u32, Mapping),
    Started {
        thread: Thread,
        parent: Thread,
    },
    Renamed {
        thread: Thread,
        name: String,
        by_exec: bool,
    },
    Ended(Thread),
    /// This many records found the ring full.
    Lost(u64),
    /// Samples came too fast, and the kernel stopped the event for a while.
    Throttled,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// Where in the file it begins.
    pub(crate) offset: u64,
    pub(crate) inode: u64,
    pub(crate) path: PathBuf,
}

/// Those of user space that an unwinder needs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Registers {
    pub instruction: u64,
    pub stack: u64,
    pub frame: u64,
    /// Only Arm has one.
    pub link: u64,
}

#[derive(Debug, Default, PartialEq)]
pub struct Sample<'a> {
    pub thread: Thread,
    pub cpu: u32,
    /// How much of the event it stands for.
    pub weight: u64,
    pub is_in_kernel: bool,
    /// The id of the event that was opened, which stands for all that inherited it.
    pub event: u64,
    /// Whether it comes from an inherited copy of that event.
    pub is_inherited: bool,
    pub registers: Option<Registers>,
    /// If the kernel followed the frame pointer: the address in user space, and then whatever that
    /// gave. It follows that register whether or not the code uses it for frames.
    pub chain: &'a [u64],
    /// A copy of the stack, from its pointer up.
    pub stack: &'a [u64],
}

/// The time on the clock that records carry. That is the monotonic clock, without the offset of any
/// time namespace.
pub fn now() -> u64 {
    static OFFSET: LazyLock<u64> = LazyLock::new(|| namespace_offset().unwrap_or(0) as u64);
    crate::sys::usage::clock_ns(libc::CLOCK_MONOTONIC).map_or(0, |ns| ns.wrapping_sub(*OFFSET))
}

fn namespace_offset() -> Option<i64> {
    let text: String = std::fs::read_to_string("/proc/self/timens_offsets").ok()?;
    let mut numbers = text.split_whitespace().skip(1).map(str::parse::<i64>);
    Some(numbers.next()?.ok()? * 1_000_000_000 + numbers.next()?.ok()?)
}

/// Two 32-bit fields, in the order in which they lie in memory.
fn halves(word: u64) -> (u32, u32) {
    let [a, b, c, d, e, f, g, h] = word.to_ne_bytes();
    (
        u32::from_ne_bytes([a, b, c, d]),
        u32::from_ne_bytes([e, f, g, h]),
    )
}

/// The parts of a `perf_event_header`: its type, `misc`, and the record's size in bytes.
pub(super) fn split_header(header: u64) -> (u32, u32, u16) {
    let (kind, rest) = halves(header);
    let [a, b, c, d] = rest.to_ne_bytes();
    let misc: u16 = u16::from_ne_bytes([a, b]);
    (kind, misc.into(), u16::from_ne_bytes([c, d]))
}

/// Which word of a record has its time.
pub(super) fn position_of_time(header: u64) -> usize {
    match split_header(header) {
        (bindings::PERF_RECORD_SAMPLE, ..) => 2,
        (.., size) => (usize::from(size) / 8 + 1).saturating_sub(TRAILER_WORDS),
    }
}

fn text_in(words: &[u64]) -> Vec<u8> {
    let bytes = words.iter().flat_map(|word| word.to_ne_bytes());
    bytes.take_while(|&byte| byte != 0).collect()
}

/// The fields that only some events' samples have.
#[derive(Clone, Copy)]
pub(super) struct SampleLayout {
    pub(super) has_period: bool,
    pub(super) has_chain: bool,
}

impl Record<'_> {
    /// The process that it tells of, if any.
    pub(crate) fn process(&self) -> Option<u32> {
        match *self {
            Record::Sample(Sample { thread, .. })
            | Record::Started { thread, .. }
            | Record::Renamed { thread, .. }
            | Record::Ended(thread) => Some(thread.process),
            Record::Mapped(process, _) => Some(process),
            Record::Lost(_) | Record::Throttled => None,
        }
    }

    /// `None` for a kind of record that is of no use here.
    pub(super) fn parse(words: &[u64], layout: SampleLayout) -> Option<Record<'_>> {
        let (&header, body) = words.split_first()?;
        let (kind, misc, _) = split_header(header);
        let thread_in = |word: u64| {
            let (process, id) = halves(word);
            Thread { process, id }
        };
        // A record of a start or an end pairs each id with the parent's.
        let family = |processes: u64, ids: u64| {
            let (processes, ids) = (halves(processes), halves(ids));
            [(processes.0, ids.0), (processes.1, ids.1)].map(|(process, id)| Thread { process, id })
        };
        Some(match (kind, body) {
            (bindings::PERF_RECORD_SAMPLE, &[thread, _, ref rest @ ..]) => {
                Record::Sample(Sample::parse(thread_in(thread), rest, misc, layout)?)
            }
            (
                bindings::PERF_RECORD_MMAP2,
                &[thread, start, length, offset, _, inode, _, _, ref path @ ..],
            ) => {
                let mapping = Mapping {
                    start,
                    end: start.checked_add(length)?,
                    offset,
                    inode,
                    path: OsStr::from_bytes(&text_in(path)).into(),
                };
                Record::Mapped(thread_in(thread).process, mapping)
            }
            (bindings::PERF_RECORD_COMM, &[thread, ref name @ ..]) => Record::Renamed {
                thread: thread_in(thread),
                name: String::from_utf8_lossy(&text_in(name)).into_owned(),
                by_exec: misc & bindings::PERF_RECORD_MISC_COMM_EXEC != 0,
            },
            (bindings::PERF_RECORD_FORK, &[processes, ids, ..]) => {
                let [thread, parent] = family(processes, ids);
                Record::Started { thread, parent }
            }
            (bindings::PERF_RECORD_EXIT, &[processes, ids, ..]) => {
                Record::Ended(family(processes, ids)[0])
            }
            (bindings::PERF_RECORD_LOST, &[_, count, ..]) => Record::Lost(count),
            (bindings::PERF_RECORD_THROTTLE, _) => Record::Throttled,
            _ => return None,
        })
    }
}

impl Sample<'_> {
    fn parse(thread: Thread, body: &[u64], misc: u32, layout: SampleLayout) -> Option<Sample<'_>> {
        let (&[event, stream, cpu], rest) = body.split_first_chunk()?;
        let (period, rest) = rest.split_at_checked(usize::from(layout.has_period))?;
        let (chain, rest) = match layout.has_chain {
            true => split_counted(rest, 1)?,
            false => (&[][..], rest),
        };
        let markers: usize = chain.iter().take_while(|&&it| it >= FIRST_MARKER).count();
        let (registers, stack) = user_state(rest).unzip();
        Some(Sample {
            thread,
            cpu: halves(cpu).0,
            weight: period.first().copied().unwrap_or(0),
            is_in_kernel: misc & bindings::PERF_RECORD_MISC_CPUMODE_MASK
                != bindings::PERF_RECORD_MISC_USER,
            event,
            is_inherited: stream != event,
            registers,
            chain: &chain[markers..],
            stack: stack.unwrap_or_default(),
        })
    }
}

/// Splits off an array that has its length in the word before it. `per_word` is 1 for a length in
/// words, and 8 for one in bytes.
fn split_counted(words: &[u64], per_word: u64) -> Option<(&[u64], &[u64])> {
    let (&length, rest) = words.split_first()?;
    rest.split_at_checked(usize::try_from(length / per_word).ok()?)
}

/// `None` if the thread had no user space, as while it exits.
fn user_state(words: &[u64]) -> Option<(Registers, &[u64])> {
    let (&abi, rest) = words.split_first().filter(|&(&abi, _)| abi != 0)?;
    let (link, [frame, stack, instruction], rest) = match *rest {
        [frame, link, stack, instruction, ref rest @ ..] if cfg!(target_arch = "aarch64") => {
            (link, [frame, stack, instruction], rest)
        }
        _ => rest.split_first_chunk().map(|(&it, rest)| (0, it, rest))?,
    };
    let registers = Registers {
        instruction,
        stack,
        frame,
        link,
    };
    // After the room for the copy comes how much of the stack could be read.
    let (room, after) = split_counted(rest, 8)?;
    let is_64_bit: bool = abi == u64::from(bindings::PERF_SAMPLE_REGS_ABI_64);
    let bytes: u64 = after.first().copied().filter(|_| is_64_bit).unwrap_or(0);
    Some((registers, room.get(..bytes as usize / 8)?))
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    const USER_SAMPLE: u64 = 9 | 2 << 32;
    const USER_MARKER: u64 = -512_i64 as u64;
    const WHOLE: SampleLayout = SampleLayout {
        has_period: true,
        has_chain: true,
    };

    #[test]
    fn a_sample_gives_its_chain_without_the_marker_and_what_was_read_of_the_stack() {
        let head = [USER_SAMPLE, 5 | 6 << 32, 1000, 7, 8, 3, 700];
        let (chain, user) = ([3, USER_MARKER, 10, 20], [2, 90, 80, 10, 16, 30, 40, 8]);
        let words: Vec<u64> = [&head[..], &chain, &user].concat();
        let expected = Sample {
            thread: Thread { process: 5, id: 6 },
            cpu: 3,
            weight: 700,
            is_in_kernel: false,
            event: 7,
            is_inherited: true,
            registers: Some(Registers {
                instruction: 10,
                stack: 80,
                frame: 90,
                link: 0,
            }),
            chain: &[10, 20],
            stack: &[30],
        };
        assert_eq!(Record::parse(&words, WHOLE), Some(Record::Sample(expected)));
    }

    #[test]
    fn a_chain_that_is_longer_than_its_record_is_refused() {
        let words: [u64; 9] = [USER_SAMPLE, 0, 0, 0, 0, 0, 0, u64::MAX, 1];
        assert_eq!(Record::parse(&words, WHOLE), None);
    }
}
