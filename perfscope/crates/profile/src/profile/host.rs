//! Where a profile was recorded, and of which command.

use std::ffi::OsStr;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// What is not known is empty or 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    pub hostname: String,
    pub kernel: String,
    pub cpu: String,
    /// The whole command line, or with a `command_digest` only the program's name.
    pub command: Vec<String>,
    /// Stands for the whole command line, where `command` leaves some of it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command_digest: Option<u16>,
    pub pid: u32,
    /// Its name and version, such as `valgrind-3.19.0`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub simulator: String,
}

impl Host {
    /// Unless it `keeps_arguments`, which may hold secrets, only the program's name is stored.
    pub fn set_command(
        &mut self,
        words: impl IntoIterator<Item = impl AsRef<OsStr>>,
        keeps_arguments: bool,
    ) {
        let words = words.into_iter();
        let whole = Vec::from_iter(words.map(|it| it.as_ref().to_string_lossy().into_owned()));
        self.command = match keeps_arguments {
            true => whole.clone(),
            false => Vec::from_iter(program_name(&whole).map(str::to_owned)),
        };
        self.command_digest = (self.command != whole).then(|| digest(&whole));
    }

    /// Either side may have its whole command line, or only a digest of it.
    pub(super) fn has_same_command(&self, other: &Host) -> bool {
        let summary = |host: &Host| host.command_digest.unwrap_or_else(|| digest(&host.command));
        match self.command_digest.or(other.command_digest) {
            None => self.command == other.command,
            Some(_) => {
                summary(self) == summary(other)
                    && program_name(&self.command) == program_name(&other.command)
            }
        }
    }

    /// Keeps what is true of both.
    pub(super) fn keep_common(&mut self, other: &Host) {
        fn keep_if_same<T: PartialEq + Default>(ours: &mut T, theirs: &T) {
            if ours != theirs {
                *ours = T::default();
            }
        }
        if !self.has_same_command(other) {
            (self.command, self.command_digest) = (Vec::new(), None);
        } else if other.command_digest.is_some() {
            (self.command, self.command_digest) = (other.command.clone(), other.command_digest);
        }
        keep_if_same(&mut self.hostname, &other.hostname);
        keep_if_same(&mut self.kernel, &other.kernel);
        keep_if_same(&mut self.cpu, &other.cpu);
        keep_if_same(&mut self.pid, &other.pid);
        keep_if_same(&mut self.simulator, &other.simulator);
    }
}

fn program_name(command: &[String]) -> Option<&str> {
    Path::new(command.first()?).file_name()?.to_str()
}

/// FNV-1a, folded to 16 bits. Saved profiles hold it, so it must never change.
///
/// It cannot have a secret salt, since separate runs must agree. So it is short: one wrong guess in
/// 65,536 gives the same digest, and a search for a token or a password drowns in false matches.
fn digest(words: &[String]) -> u16 {
    let bytes = words.iter().flat_map(|word| word.bytes().chain([0]));
    let hash: u32 = bytes.fold(0x811c_9dc5, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    });
    (hash >> 16) as u16 ^ hash as u16
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(line: &str, keeps_arguments: bool) -> Host {
        let mut host = Host::default();
        host.set_command(line.split(' '), keeps_arguments);
        host
    }

    #[test]
    fn only_the_name_and_a_lasting_digest_are_kept() {
        let host = host("/home/ann/app --token=SECRET", false);
        assert_eq!(host.command, ["app"]);
        assert_eq!(host.command_digest, Some(42800));
    }

    #[test]
    fn commands_are_matched_with_or_without_their_arguments() {
        for (ours, theirs) in [(false, false), (false, true), (true, false), (true, true)] {
            let mut sum = host("./app a b", ours);
            for other in ["./app a c", "./app ab", "old/app a b", "app"] {
                assert!(!sum.has_same_command(&host(other, theirs)), "{other}");
            }
            sum.keep_common(&host("./app a b", theirs));
            assert_eq!(sum, host("./app a b", ours && theirs));
            sum.keep_common(&host("./app a c", theirs));
            assert_eq!(sum, Host::default());
        }
    }
}
