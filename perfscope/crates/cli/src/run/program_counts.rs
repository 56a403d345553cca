//! Finds the names that a program gives to `count!`, so that options can be checked before it runs.

use std::ffi::{CStr, OsStr};
use std::path::{Path, PathBuf};

use perfscope_record::sys::program_counts::MARKER;

/// None are found for a program that only starts the one which counts, as `cargo run` does.
pub(super) fn in_file_of(program: &OsStr) -> Vec<String> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let directories: Vec<PathBuf> = match program.as_encoded_bytes().contains(&b'/') {
        true => vec![PathBuf::new()],
        false => std::env::split_paths(&path).collect(),
    };
    let mut files = directories.iter().map(|it| it.join(Path::new(program)));
    let file: Option<PathBuf> = files.find(|file| file.is_file());
    let bytes: Vec<u8> = (file.and_then(|it| std::fs::read(it).ok())).unwrap_or_default();
    let name_at = |at: usize| {
        let name: &CStr = CStr::from_bytes_until_nul(&bytes[at + MARKER.len()..]).ok()?;
        Some(name.to_str().ok()?.to_owned())
    };
    (memchr::memmem::find_iter(&bytes, &MARKER).filter_map(name_at)).collect()
}

#[cfg(test)]
mod tests {
    use perfscope_record::sys::program_counts::CountSite;

    #[test]
    fn a_name_is_found_in_the_file_of_the_program_that_has_it() {
        static SITE: CountSite = CountSite::named("cache-hits");
        std::hint::black_box(&SITE);
        let names: Vec<String> = super::in_file_of(std::env::current_exe().unwrap().as_os_str());
        assert!(names.contains(&"cache-hits".to_owned()));
        assert!(super::in_file_of("sh".as_ref()).is_empty());
    }
}
