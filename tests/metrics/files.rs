use super::*;

const FIRST: &str = r#"{"MetricName": "first", "MetricExpr": "a / 4", "ScaleUnit": "100%"}"#;
const LAST: &str = r#"{"MetricName": "last", "MetricExpr": "a + 1"}"#;
const COUNTS: [(&str, f64); 1] = [("a", 1.0)];

fn read(bytes: impl AsRef<[u8]>) -> Result<Metrics, perfscope::Error> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("mine.json");
    std::fs::write(&path, bytes).unwrap();
    Metrics::from_file(path)
}

#[test]
fn files_are_read_as_people_save_them() {
    for text in [
        format!("[{FIRST},{LAST}]"),
        format!("\u{feff}[\r\n\t{FIRST},\r\n\t{LAST}\r\n]\r\n\r\n"),
        format!("[{FIRST},\n{LAST},\n]"),
        format!("{FIRST}\n{LAST}\n"),
        format!("// mine\n[{FIRST},\n/*\n{FIRST},\n*/\n// {FIRST},\n{LAST}]"),
        format!(r#"[{{"EventName": "E", "EventCode": "1", "UMask": "2"}}, {FIRST}, {LAST}]"#),
        format!(
            r#"[{FIRST}, {{" metricname": " last ", "METRICEXPR": 2, "ScaleUnit": null,
                "MetricGroup": [], "MetricThreshold": "", "Notes": {{"by": 1}}}}]"#
        ),
    ] {
        let metrics = read(&text).expect(&text);
        assert_eq!(metrics.problems(), [], "{text}");
        assert_eq!(
            show(&metrics, "No_group", &COUNTS),
            "first=25% last=2",
            "{text}"
        );
    }
}

#[test]
fn a_bad_metric_gives_its_line_and_cause_and_spares_the_others() {
    let named = |fields: &str| format!("{{\"MetricName\": \"bad\",\n{fields}}}");
    for (bad, line, cause, shown) in [
        (
            named(r#""MetricExpr": "a >= 1""#),
            4,
            "column 3",
            "bad=none ",
        ),
        (
            named(r#""MetricExpr": "page\-faults""#),
            4,
            "each backslash twice",
            "",
        ),
        (
            named(r#""MetricExpr": "a" "ScaleUnit": "1""#),
            4,
            "expected `,`",
            "",
        ),
        (named(r#""MetricExpr": "a"#), 4, "control character", ""),
        (
            named(r#""MetricExpr": ["a"]"#),
            4,
            "must be a string",
            "bad=none ",
        ),
        (
            named(r#""MetricExpr": "a", "MetricExpr": "2""#),
            4,
            "twice",
            "bad=none ",
        ),
        (
            named(r#""Comment": "a""#),
            3,
            "MetricExpr is missing",
            "bad=none ",
        ),
        (
            named(r#""MetricExpr": "a", "ScaleUnit": "%""#),
            4,
            "ScaleUnit",
            "bad=none ",
        ),
        (
            named(r#""MetricExpr": "a", "ScaleUnit": "1,5x""#),
            4,
            "ScaleUnit",
            "bad=none ",
        ),
        (
            named(r#""MetricExpr": "a", "ScaleUnits": "100%""#),
            4,
            "mean `ScaleUnit`",
            "bad=1 ",
        ),
        (
            named(r#""MetricExpr": "a", "MetricThreshold": "bad >""#),
            4,
            "MetricThreshold, column 6",
            "bad=1 ",
        ),
        (
            named(r#""MetricExpr": "a", "MetricConstraint": "NO_GROUP""#),
            4,
            "MetricConstraint",
            "bad=1 ",
        ),
        (
            named(r#""MetricExpr": "a", "MetricThreshold": "0.5""#),
            4,
            "write `bad > 0.5`",
            "bad=1 ",
        ),
        ("```".to_owned(), 3, "code fence", ""),
        (
            r#"{"MetricExpr": "a"}"#.to_owned(),
            3,
            "needs a MetricName",
            "",
        ),
        (FIRST.replace("/ 4", "* 9"), 3, "already defined", ""),
        ("17".to_owned(), 3, "expected an object", ""),
    ] {
        let metrics = read(format!("[\n{FIRST},\n{bad},\n{LAST}\n]")).expect(&bad);
        let [problem] = metrics.problems() else {
            panic!("{bad}: {:?}", metrics.problems());
        };
        let problem = problem.to_string();
        assert!(
            problem.contains(&format!("mine.json:{line}: ")),
            "{problem}"
        );
        assert!(problem.contains(cause), "{problem}");
        assert_eq!(
            show(&metrics, "No_group", &COUNTS),
            format!("first=25% {shown}last=2")
        );
    }
}

#[test]
fn a_group_that_only_looks_like_another_is_reported() {
    let problems = |group| metrics(&[("m", "a", group)]).problems().to_vec();
    for (group, stray) in [
        ("Other;Mine.", "U+002E"),
        ("Ｍｉｎｅ", "U+FF2D"),
        ("Mine；Other", "U+FF1B"),
        ("Me\u{301}moire", "U+0301"),
        ("Mine\u{200b}", "U+200B"),
        ("My\u{a0}own", "U+00A0"),
        ("Mine:Other", "U+003A"),
    ] {
        let problems = problems(group);
        assert_eq!(problems.len(), 1, "{group}");
        assert!(problems[0].to_string().contains(stray), "{problems:?}");
    }
    assert_eq!(problems("Mémoire; My own;内存;v1.2;C++;tma_L1_group"), []);
}

#[test]
fn a_file_cut_short_anywhere_says_so() {
    let whole = format!("[\n{FIRST},\n{LAST}\n]");
    for length in 0..whole.len() {
        match Metrics::from_json(&whole[..length]) {
            Ok(metrics) => {
                assert_eq!(metrics.problems().len(), 1, "{length}");
                assert_eq!(show(&metrics, "first", &COUNTS), "first=25%");
            }
            Err(_) => assert!(length < FIRST.len() + 2, "{length}"),
        }
    }
}

#[test]
fn a_file_with_no_metric_is_an_error() {
    let utf16 = Vec::from_iter(FIRST.encode_utf16().flat_map(u16::to_le_bytes));
    for (result, cause) in [
        (read(""), "mine.json:1: no object has"),
        (read("[]"), "mine.json:1: no object has"),
        (read("name,formula\nm,a"), "mine.json:1: expected"),
        (read(utf16), "save the file as UTF-8"),
        (Metrics::from_file("no/such.json"), "no/such.json: "),
    ] {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn scale_units_are_split_after_the_number() {
    for (scale_unit, shown) in [
        ("1e3events", "1000events"),
        ("2events", "2events"),
        ("5e-1 MiB", "0.5MiB"),
        ("1/s", "1/s"),
        ("4", "4"),
        ("1µs", "1µs"),
    ] {
        let json = format!(r#"{{"MetricName":"m","MetricExpr":"a","ScaleUnit":"{scale_unit}"}}"#);
        assert_eq!(
            show(&read(json).unwrap(), "m", &COUNTS),
            format!("m={shown}")
        );
    }
}

#[test]
fn no_damage_to_a_file_panics() {
    let mut rng = fastrand::Rng::with_seed(5);
    let pieces = [
        "{", "}", "[", "]", "\"", "\\", ",", ":", "\n", "\r", "//", "/*", "é", "💥", "",
    ];
    let mut survivors = 0;
    for _ in 0..5000 {
        let mut text = format!("[\n{FIRST},\n{LAST}\n]");
        for _ in 0..rng.usize(1..4) {
            let start = text.floor_char_boundary(rng.usize(..text.len()));
            let end = text.ceil_char_boundary(start + rng.usize(..2));
            text.replace_range(start..end, pieces[rng.usize(..pieces.len())]);
        }
        if let Ok(metrics) = Metrics::from_json(&text) {
            assert!(metrics.problems().len() < 10, "{text}");
            survivors += usize::from(!metrics.evaluate("all", COUNTS).unwrap().is_empty());
        }
    }
    assert!(survivors > 2500, "{survivors}");
}
