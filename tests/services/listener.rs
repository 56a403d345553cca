//! The listener, as its own process and that process's children see it.

use std::fs;
use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};

use perfscope::{Profile, scope, scope_named};

use crate::support::*;
use crate::{eventually, listening};

const REQUEST: &[u8] = b"perfscope 1 profile 100\n";

fn names_of(pid: u32) -> Vec<String> {
    let table: String = fs::read_to_string("/proc/net/unix").unwrap();
    let names = table
        .lines()
        .filter_map(|line| Some(line.split_once(" @")?.1.to_owned()));
    names
        .filter(|it| it.starts_with(&format!("perfscope.{pid}.")))
        .collect()
}

fn connect_to(pid: u32) -> UnixStream {
    let address = SocketAddr::from_abstract_name(&names_of(pid)[0]).unwrap();
    UnixStream::connect_addr(&address).unwrap()
}

fn ask_of(pid: u32, request: &[u8]) -> String {
    let (mut socket, mut answer) = (connect_to(pid), Vec::new());
    // The listener may hang up before it has read all.
    _ = socket.write_all(request);
    _ = socket.read_to_end(&mut answer);
    String::from_utf8(answer).unwrap()
}

fn profile_of(pid: u32) -> Profile {
    Profile::from_json(ask_of(pid, REQUEST).strip_prefix("ok\n").unwrap()).unwrap()
}

fn sockets() -> Vec<i32> {
    let entries = fs::read_dir("/proc/self/fd").unwrap().flatten();
    let is_socket = |it: &fs::DirEntry| {
        fs::read_link(it.path()).is_ok_and(|it| it.to_string_lossy().starts_with("socket:"))
    };
    let numbers = entries
        .filter(is_socket)
        .flat_map(|it| it.file_name().to_string_lossy().parse());
    numbers.filter(|&fd| fd > libc::STDERR_FILENO).collect()
}

fn in_forked_child(body: impl FnOnce()) {
    // SAFETY: the child runs only the body, and the status has room.
    unsafe {
        let (child, mut status) = (libc::fork(), 0);
        if child == 0 {
            libc::_exit(
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(body))
                    .is_err()
                    .into(),
            );
        }
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
}

#[test]
fn there_is_no_socket_unless_it_is_asked_for() {
    child().check(|_| {
        drop(scope!("work"));
        assert_eq!(sockets().len(), 0);
    });
}

#[test]
fn bad_clients_neither_stall_it_nor_add_up() {
    listening().check(|_| {
        let pid: u32 = std::process::id();
        // The profile is then larger than a socket's buffer.
        (0..1000).for_each(|number| drop(scope_named(&format!("{number:0>300}"))));
        for request in [
            &b"perfscope 2 profile 1\n"[..],
            b"\xff\0\n",
            &[b'x'; 100_000],
        ] {
            assert!(ask_of(pid, request).starts_with("error its perfscope 0."));
        }
        let stalled = Vec::from_iter((0..100).map(|number| {
            let mut socket: UnixStream = connect_to(pid);
            _ = socket.write_all([REQUEST, &REQUEST[..9], b""][number % 3]);
            socket
        }));
        _ = connect_to(pid).write_all(REQUEST);
        assert_eq!(profile_of(pid).rows().len(), 1000);
        assert!(sockets().len() <= stalled.len() + 34);
        drop(stalled);
        eventually(|| sockets().len() == 1);
    });
}

#[test]
fn it_answers_only_its_own_user_and_root() {
    crate::require!(is_root(), "changing users needs root");
    listening().ordinary_user().case("owner").check(body);
    listening().case("stranger").check(body);

    fn body(case: &str) {
        let pid: u32 = std::process::id();
        drop(scope!("work"));
        in_forked_child(|| {
            become_ordinary_user();
            let answer: String = ask_of(pid, REQUEST);
            match case {
                "owner" => assert!(answer.starts_with("ok\n")),
                _ => assert_eq!(answer, "error it answers only its own user and root\n"),
            }
        });
    }
}

#[test]
fn a_forked_child_has_none_of_its_parents_sockets_and_gets_its_own() {
    listening().check(|_| {
        let _guard = scope!("parent");
        let parent: u32 = std::process::id();
        let _client: UnixStream = connect_to(parent);
        eventually(|| sockets().len() == 3);
        in_forked_child(|| {
            assert_eq!(sockets().len(), 1);
            let _guard = scope!("child");
            for (pid, name) in [(parent, "parent"), (std::process::id(), "child")] {
                let profile: Profile = profile_of(pid);
                let calls = Vec::from_iter(profile.in_flight().unwrap().iter().map(|it| it.path()));
                assert_eq!(calls, [[name]]);
            }
        });
    });
}

#[test]
fn it_leaves_alone_a_descriptor_that_the_program_has_taken_over() {
    listening().check(|_| {
        drop(scope!("work"));
        let (taken, (ours, mut theirs)) = (sockets()[0], UnixStream::pair().unwrap());
        // SAFETY: the call takes only integers.
        unsafe { libc::dup2(std::os::fd::AsRawFd::as_raw_fd(&ours), taken) };
        theirs.write_all(b"mine").unwrap();
        eventually(|| sockets().len() == 4);
        assert!(profile_of(std::process::id()).row(&["work"]).is_some());
        let mut bytes = [0; 4];
        (&ours).read_exact(&mut bytes).unwrap();
        assert_eq!((&bytes, sockets().contains(&taken)), (b"mine", true));
    });
}

#[test]
fn a_filter_that_kills_for_a_socket_gets_a_message() {
    let ended: Ended = listening().check(|_| {
        filter_call(libc::SYS_socket, libc::SECCOMP_RET_KILL_PROCESS);
        drop(scope!("work"));
    });
    assert!(
        ended
            .stderr
            .contains("cannot listen: a seccomp filter forbids sockets")
    );
}
