//! Runs the command with fewer rights, and asks the kernel directly for what to expect.

use std::io;
use std::os::unix::process::CommandExt;

use perf_event_open_sys::bindings::{self, perf_event_attr};

use super::*;

/// The command, with these variables.
pub fn with(arguments: &[&str], variables: &[(&str, &str)]) -> Command {
    let mut command = command(Path::new("."), arguments);
    command.envs(variables.iter().copied());
    command
}

/// Makes perf_event_open(2) fail with `errno`, as a container's seccomp profile does.
pub fn refused(command: Command, errno: i32) -> Command {
    filtered(
        command,
        libc::SYS_perf_event_open,
        None,
        libc::SECCOMP_RET_ERRNO | errno as u32,
    )
}

/// Gives one system call this seccomp action, or only if it has this second argument.
pub fn filtered(
    mut command: Command,
    call: libc::c_long,
    argument: Option<u32>,
    action: u32,
) -> Command {
    // In `seccomp_data`, on a little-endian machine.
    const SECOND_ARGUMENT: u32 = 24;
    let step = |code: u32, skip_if_false: u8, k: u32| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_if_false,
        k,
    };
    let load = |offset: u32| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, offset);
    let unless =
        |value: u32, skip: u8| step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, skip, value);
    let mut filter = [
        load(0),
        unless(call as u32, 3),
        load(SECOND_ARGUMENT),
        unless(argument.unwrap_or(0), argument.is_some().into()),
        step(libc::BPF_RET, 0, action),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let install = move || {
        let program = libc::sock_fprog {
            len: filter.len() as u16,
            filter: filter.as_mut_ptr(),
        };
        // SAFETY: the program and its filter outlive the calls.
        let failed = unsafe {
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0
                || libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) != 0
        };
        match failed {
            true => Err(io::Error::last_os_error()),
            false => Ok(()),
        }
    };
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(install) };
    command
}

/// Runs it as `nobody`, from a copy that such a user may execute. `None` unless this is root.
pub fn as_ordinary_user(arguments: &[&str]) -> Option<Outcome> {
    use std::os::unix::fs::PermissionsExt;
    const NOBODY: u32 = 65_534;

    // SAFETY: the call has no preconditions.
    if unsafe { libc::geteuid() } != 0 || paranoid() != Some(2) || !counts_software() {
        skip("it needs root, perf_event, and kernel.perf_event_paranoid=2");
        return None;
    }
    let dir = TempDir::new().unwrap();
    std::fs::set_permissions(&dir, std::fs::Permissions::from_mode(0o755)).unwrap();
    let copy = dir.path().join("perfscope");
    // Written by another process, or a sibling test's fork could hold it open and block the exec.
    let mut install = Command::new("install");
    install.arg(env!("CARGO_BIN_EXE_perfscope")).arg(&copy);
    run(install).exits(0);
    let mut command = Command::new(copy);
    command.args(arguments).env_clear().uid(NOBODY).gid(NOBODY);
    Some(run(command))
}

fn paranoid() -> Option<i32> {
    let text = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok()?;
    text.trim().parse().ok()
}

pub fn counts_software() -> bool {
    opens(bindings::PERF_TYPE_SOFTWARE)
}

pub fn counts_cycles() -> bool {
    opens(bindings::PERF_TYPE_HARDWARE)
}

/// Whether the first event of this type opens for user space.
fn opens(kind: u32) -> bool {
    let mut attributes = perf_event_attr {
        type_: kind,
        size: size_of::<perf_event_attr>() as u32,
        ..Default::default()
    };
    attributes.set_exclude_kernel(1);
    attributes.set_exclude_hv(1);
    // SAFETY: the attributes are initialised, and the descriptor is this function's own.
    unsafe {
        let fd = perf_event_open_sys::perf_event_open(&mut attributes, 0, -1, -1, 0);
        fd >= 0 && libc::close(fd) == 0
    }
}
