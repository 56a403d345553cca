//! The requests of ptrace(2) that the tracer makes. Only the thread that seized a process may make them.

use std::ffi::c_long;
use std::{io, mem};

use perfscope_record::sys::sampling::record::Registers;

/// The requests that the C libraries do not all name.
const GET_SIGNAL_MASK: c_long = 0x420a;
const SET_SIGNAL_MASK: c_long = 0x420b;
const GET_SYSCALL_INFO: c_long = 0x420e;

/// Why a traced thread has stopped.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stop {
    /// It is new, or has been continued.
    Start,
    /// Its whole process is stopping for this signal.
    Group(i32),
    /// It is about to get this signal.
    Signal(i32),
    SystemCall,
    Exec,
    Other,
}

impl Stop {
    pub(super) fn of(status: i32) -> Option<Stop> {
        libc::WIFSTOPPED(status).then(|| match (status >> 16, libc::WSTOPSIG(status)) {
            (0, signal) if signal == libc::SIGTRAP | 0x80 => Stop::SystemCall,
            (0, signal) => Stop::Signal(signal),
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Stop::Start,
            (libc::PTRACE_EVENT_STOP, signal) => Stop::Group(signal),
            (libc::PTRACE_EVENT_EXEC, _) => Stop::Exec,
            _ => Stop::Other,
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Tracee(pub(super) u32);

impl Tracee {
    /// # Safety
    /// If the request takes `data` for an address in this process, it must be valid for that.
    unsafe fn request(self, request: c_long, address: u64, data: usize) -> io::Result<()> {
        // SAFETY: the caller's contract.
        match unsafe {
            libc::syscall(
                libc::SYS_ptrace,
                request,
                c_long::from(self.0),
                address,
                data,
            )
        } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// For a request that takes only integers.
    fn order(self, request: c_long, address: u64, data: u64) -> io::Result<()> {
        // SAFETY: every caller names such a request.
        unsafe { self.request(request, address, data as usize) }
    }

    /// For a request that writes at most a `T`, which must hold only integers.
    fn get<T>(self, request: c_long, address: u64) -> io::Result<T> {
        // SAFETY: every caller names such a request, and such a type.
        unsafe {
            let mut value: T = mem::zeroed();
            self.request(request, address, (&raw mut value).expose_provenance())
                .map(|()| value)
        }
    }

    pub(super) fn seize(self) -> io::Result<()> {
        let options: i32 = libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACEEXEC
            | libc::PTRACE_O_TRACESYSGOOD;
        self.order(libc::PTRACE_SEIZE as c_long, 0, options as u64)
    }

    /// It fails only if the thread has been killed, which a later status tells.
    pub(super) fn resume(self, signal: i32, until_system_call: bool) {
        let request = if until_system_call {
            libc::PTRACE_SYSCALL
        } else {
            libc::PTRACE_CONT
        };
        let _ = self.order(request as c_long, 0, signal as u64);
    }

    /// Leaves it stopped until its process is continued.
    pub(super) fn listen(self) -> io::Result<()> {
        self.order(libc::PTRACE_LISTEN as c_long, 0, 0)
    }

    pub(super) fn wait(self) -> io::Result<i32> {
        let mut status: i32 = 0;
        // SAFETY: the pointer is valid for the call.
        match unsafe { libc::waitpid(self.0 as libc::pid_t, &mut status, libc::__WALL) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(status),
        }
    }

    pub(super) fn signal_info(self) -> io::Result<libc::siginfo_t> {
        self.get(libc::PTRACE_GETSIGINFO as c_long, 0)
    }

    pub(super) fn signal_mask(self) -> io::Result<u64> {
        self.get(GET_SIGNAL_MASK, 8)
    }

    pub(super) fn set_signal_mask(self, mask: u64) -> io::Result<()> {
        // SAFETY: the request reads as many bytes as it is told.
        unsafe { self.request(SET_SIGNAL_MASK, 8, (&raw const mask).expose_provenance()) }
    }

    /// Whether it is on its way out of a system call that has not failed, and so will not be restarted.
    pub(super) fn has_completed_call(self) -> bool {
        // In `ptrace_syscall_info` the kind of stop comes first, and at an exit byte 32 shows an error.
        const AT_EXIT: u8 = 2;
        (self.get::<[u8; 40]>(GET_SYSCALL_INFO, 40))
            .is_ok_and(|info| (info[0], info[32]) == (AT_EXIT, 0))
    }

    pub(super) fn peek(self, address: u64) -> io::Result<u64> {
        self.get(libc::PTRACE_PEEKDATA as c_long, address)
    }

    pub(super) fn poke<T>(self, address: u64, value: &T) -> io::Result<()> {
        let range = |iov_base: *const T| libc::iovec {
            iov_base: iov_base.cast_mut().cast(),
            iov_len: size_of::<T>(),
        };
        let (local, remote) = (
            range(value),
            range(std::ptr::without_provenance(address as usize)),
        );
        // SAFETY: the kernel only reads `value`, and checks the other range itself.
        match unsafe { libc::process_vm_writev(self.0 as libc::pid_t, &local, 1, &remote, 1, 0) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// It fails for a 32-bit program.
    pub(super) fn registers(self) -> io::Result<UserRegisters> {
        let mut registers = UserRegisters([0; REGISTER_COUNT]);
        self.transfer(libc::PTRACE_GETREGSET as c_long, &mut registers)
            .map(|()| registers)
    }

    pub(super) fn set_registers(self, registers: &UserRegisters) -> io::Result<()> {
        self.transfer(libc::PTRACE_SETREGSET as c_long, &mut registers.clone())
    }

    fn transfer(self, request: c_long, UserRegisters(words): &mut UserRegisters) -> io::Result<()> {
        let mut range = libc::iovec {
            iov_base: words.as_mut_ptr().cast(),
            iov_len: size_of_val(words),
        };
        // SAFETY: the request takes this range, which is valid for its length.
        unsafe {
            self.request(
                request,
                libc::NT_PRSTATUS as u64,
                (&raw mut range).expose_provenance(),
            )
        }?;
        (range.iov_len == size_of_val(words))
            .then_some(())
            .ok_or(io::ErrorKind::Unsupported.into())
    }
}

/// The words of `user_regs_struct`.
#[derive(Clone, Copy)]
pub(super) struct UserRegisters([u64; REGISTER_COUNT]);

const IS_ARM: bool = cfg!(target_arch = "aarch64");
const REGISTER_COUNT: usize = if IS_ARM { 34 } else { 27 };

/// The instruction that makes a system call: `svc #0` or `syscall`.
pub(super) const SYSTEM_CALL: &[u8] = if IS_ARM {
    &[0x01, 0, 0, 0xd4]
} else {
    &[0x0f, 0x05]
};

/// Where each register lies among the words.
const INSTRUCTION: usize = if IS_ARM { 32 } else { 16 };
const STACK: usize = if IS_ARM { 31 } else { 19 };
const FRAME: usize = if IS_ARM { 29 } else { 4 };
const LINK: Option<usize> = if IS_ARM { Some(30) } else { None };
const CALL_NUMBER: usize = if IS_ARM { 8 } else { 10 };
const RESULT: usize = if IS_ARM { 0 } else { 10 };
const ARGUMENTS: [usize; 4] = if IS_ARM {
    [0, 1, 2, 3]
} else {
    [14, 13, 12, 7]
};
/// x86's `orig_rax`: the call that the thread is in, or -1.
const CURRENT_CALL: Option<usize> = if IS_ARM { None } else { Some(15) };

impl UserRegisters {
    pub(super) fn for_unwinding(&self) -> Registers {
        Registers {
            instruction: self.0[INSTRUCTION],
            stack: self.0[STACK],
            frame: self.0[FRAME],
            link: LINK.map_or(0, |at| self.0[at]),
        }
    }

    pub(super) fn result(&self) -> i64 {
        self.0[RESULT] as i64
    }

    /// Goes back to the system call that has just been made, to make this one in its place.
    pub(super) fn for_call(mut self, number: i64, arguments: [u64; 4]) -> UserRegisters {
        self.0[INSTRUCTION] -= SYSTEM_CALL.len() as u64;
        self.0[CALL_NUMBER] = number as u64;
        (ARGUMENTS.into_iter().zip(arguments)).for_each(|(at, argument)| self.0[at] = argument);
        self
    }

    /// If a call has failed with EINTR, sets ERESTARTNOHAND, so that the kernel restarts it unless
    /// a handler runs. Not on Arm, where the result has overwritten the call's first argument.
    pub(super) fn restarting_call(mut self) -> Option<UserRegisters> {
        const RESTART_IF_NO_HANDLER: i64 = -514;
        (self.0[CURRENT_CALL?] as i64 >= 0 && self.result() == -i64::from(libc::EINTR)).then(|| {
            self.0[RESULT] = RESTART_IF_NO_HANDLER as u64;
            self
        })
    }
}
