//! Has a stopped thread make system calls for the tracer, and then go on as it was.

use std::io;

use perfscope_record::sys::sampling::timer;

use super::ptrace::{SYSTEM_CALL, Stop, Tracee, UserRegisters};

/// How far below the stack pointer the arguments are put, to clear x86-64's red zone of 128 bytes.
const SCRATCH_DISTANCE: u64 = 512;

/// Whether the thread has just come back from a system call, whose instruction can be run again.
pub(super) fn is_possible(tracee: Tracee, stop: Stop) -> bool {
    let follows_call = |registers: UserRegisters| {
        let address: u64 =
            (registers.for_unwinding().instruction).wrapping_sub(SYSTEM_CALL.len() as u64);
        tracee
            .peek(address)
            .is_ok_and(|word| word.to_ne_bytes().starts_with(SYSTEM_CALL))
    };
    (stop == Stop::Start || tracee.has_completed_call())
        && tracee.registers().is_ok_and(follows_call)
}

enum Failure {
    Refused(io::Error),
    /// The thread was killed or stopped, with this status.
    Diverted(i32),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::Refused(error)
    }
}

/// Deletes the `spent` timers, and starts one for the thread, whose id in its own pid namespace is
/// `own_id`. The outer error is a wait status, if the thread was killed or stopped meanwhile.
pub(super) fn start_timer(
    tracee: Tracee,
    own_id: u32,
    period_ns: u64,
    spent: &mut Vec<i32>,
) -> Result<io::Result<i32>, i32> {
    let (saved, mask) = match tracee
        .registers()
        .and_then(|it| Ok((it, tracee.signal_mask()?)))
    {
        Ok(state) => state,
        Err(error) => return Ok(Err(error)),
    };
    let call = |number: i64, arguments: [u64; 4]| make_call(tracee, &saved, number, arguments);
    let mut work = || -> Result<i32, Failure> {
        // No handler may run while the registers are not the program's.
        tracee.set_signal_mask(u64::MAX)?;
        while let Some(timer) = spent.pop() {
            call(libc::SYS_timer_delete, [timer as u64, 0, 0, 0])?;
        }
        let event: u64 = saved.for_unwinding().stack.wrapping_sub(SCRATCH_DISTANCE) & !15;
        let (times, id): (u64, u64) = (event + 64, event + 128);
        tracee.poke(event, &timer::notification(own_id))?;
        tracee.poke(times, &timer::schedule(own_id, period_ns))?;
        call(
            libc::SYS_timer_create,
            [
                i64::from(perfscope_record::sys::usage::clock_of(0)) as u64,
                event,
                id,
                0,
            ],
        )?;
        let [a, b, c, d, ..] = tracee.peek(id)?.to_ne_bytes();
        let timer = i32::from_ne_bytes([a, b, c, d]);
        call(libc::SYS_timer_settime, [timer as u64, 0, times, 0]).map(|()| timer)
    };
    let outcome: Result<i32, Failure> = work();
    let _ = (tracee.set_registers(&saved), tracee.set_signal_mask(mask));
    match outcome {
        Ok(timer) => Ok(Ok(timer)),
        Err(Failure::Refused(error)) => Ok(Err(error)),
        Err(Failure::Diverted(status)) => Err(status),
    }
}

fn make_call(
    tracee: Tracee,
    saved: &UserRegisters,
    number: i64,
    arguments: [u64; 4],
) -> Result<(), Failure> {
    tracee.set_registers(&saved.for_call(number, arguments))?;
    // It stops on its way into the call, and again on its way out.
    for _ in 0..2 {
        tracee.resume(0, true);
        let status: i32 = tracee.wait()?;
        if Stop::of(status) != Some(Stop::SystemCall) {
            return Err(Failure::Diverted(status));
        }
    }
    match tracee.registers()?.result() {
        error @ -4095..0 => Err(io::Error::from_raw_os_error(-error as i32).into()),
        _ => Ok(()),
    }
}
