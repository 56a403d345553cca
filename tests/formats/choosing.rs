//! Choosing a format by its name or by a file's extension.

use perfscope::Format;

use crate::samples;

pub const FORMATS: [(Format, &str, &str); 6] = [
    (Format::Csv, "csv", "run.csv"),
    (Format::Markdown, "markdown", "run.md"),
    (Format::Html, "html", "run.HTML"),
    (Format::Folded, "folded", "run.folded"),
    (Format::PerfCsv, "perf-csv", "run.perf.csv"),
    (Format::PerfJson, "perf-json", "run.perf.json"),
];

#[test]
fn a_name_and_an_extension_choose_the_same_format() {
    let folder = tempfile::tempdir().unwrap();
    for profile in [samples::app_by_cpu(), samples::empty()] {
        for (format, name, file) in FORMATS {
            assert_eq!(name.parse(), Ok(format));
            profile.save(folder.path().join(file)).unwrap();
            let saved = std::fs::read_to_string(folder.path().join(file)).unwrap();
            assert_eq!(saved, profile.render(format), "{file}");
        }
    }
}
