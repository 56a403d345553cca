use super::*;
use crate::metric::parser::{MAX_LENGTH, MAX_NESTING, parse};

/// `U` is never counted.
#[track_caller]
fn value(formula: &str) -> Option<f64> {
    let set = compile_one(formula);
    assert_eq!(set.shown()[0].unavailable, None, "{formula}");
    let counts = [
        ("one", 1.0),
        ("two", 2.0),
        ("A", 65.0),
        ("B", 66.0),
        ("Z", 0.0),
    ];
    values(&set, &Row::of(&counts))[0]
}

#[track_caller]
fn assert_values(cases: &[(&str, f64)]) {
    for &(formula, expected) in cases {
        assert_eq!(value(formula), Some(expected), "{formula}");
    }
}

#[test]
fn arithmetic() {
    assert_values(&[
        ("1+1", 2.0),
        ("one+two", 3.0),
        ("(two/2)%2", 1.0),
        ("1 - -4", 5.0),
        ("(one-1)*2 + (two/2)%2 - -4", 5.0),
        ("1.1 + 2.1", 3.2),
        (".1 + 2.", 2.1),
        ("1e3", 1000.0),
        ("25e-1", 2.5),
        ("7.9 % 2.9", 1.0),
        ("-7 % 2", -1.0),
        ("8 - 4 - 2", 2.0),
        ("8 / 4 / 2", 1.0),
        ("-two * -two + --1", 5.0),
        ("0 * A", 0.0),
        ("\t1 +\r\n\u{a0}2 ", 3.0),
    ]);
}

#[test]
fn functions() {
    assert_values(&[
        ("min(1,2) + 1", 2.0),
        ("max(1,2) + 1", 3.0),
        ("min(max(A, B), (1 if Z else 70))", 66.0),
        ("d_ratio(1, 2)", 0.5),
        ("d_ratio(2.5, 0)", 0.0),
        ("d_ratio(A, Z)", 0.0),
        ("source_count(A)", 3.0),
        ("aggr_nr(A)", 4.0),
        ("has_event(cycles)", 1.0),
        ("has_event(missing)", 0.0),
        ("strcmp_cpuid_str(0x0)", 0.0),
        (r"strcmp_cpuid_str(AuthenticAMD\-25\-11\-1)", 1.0),
        (r"strcmp_cpuid_str(AuthenticAMD\-25\-12)", 0.0),
    ]);
}

#[test]
fn comparisons_and_logic() {
    assert_values(&[
        ("1.1 < 2.2", 1.0),
        ("2.2 > 1.1", 1.0),
        ("1.1 < 1.1", 0.0),
        ("2.2 > 2.2", 0.0),
        ("2.2 < 1.1", 0.0),
        ("1.1 > 2.2", 0.0),
        ("1.1e10 < 1.1e100", 1.0),
        ("1.1e2 > 1.1e-2", 1.0),
        ("3 > 2 > 1", 0.0),
        ("1-1 | 1", 1.0),
        ("1-1 & 1", 0.0),
        ("2 & 4", 1.0),
        ("1 & A", 1.0),
        ("0 | A", 1.0),
        ("1 | 1 ^ 1", 1.0),
        ("1 ^ 1 & 0", 1.0),
        ("A ^ B", 0.0),
    ]);
}

#[test]
fn conditionals() {
    assert_values(&[
        ("1+1 if 3*4 else 0", 2.0),
        ("100 if 1 else 200 if 1 else 300", 100.0),
        ("100 if 0 else 200 if 1 else 300", 200.0),
        ("100 if 1 else 200 if 0 else 300", 100.0),
        ("100 if 0 else 200 if 0 else 300", 300.0),
        ("100 if one else 200 if Z else 300", 100.0),
        ("A if A else A", 65.0),
        ("A if min(1,2) else B", 65.0),
        ("A / Z if Z > 0 else 7", 7.0),
        ("A % #core_wide if #core_wide else 7", 7.0),
    ]);
}

#[test]
fn literals_and_tool_events() {
    assert_values(&[
        ("#SMT_on", 1.0),
        ("#core_wide + #target_cpu + #has_pmem", 0.0),
        ("#num_cpus * 100 + #num_cores * 10 + #num_packages", 421.0),
        ("NUM_CPUS_ONLINE", 4.0),
        ("#system_tsc_freq", 0.0),
        ("Duration_Time", 2.0),
    ]);
    let set = compile_one("user_time + system_time");
    let row = Row::of(&[("user_time", 1e9), ("system_time", 5e8)]);
    assert_eq!(values(&set, &row), [Some(1.5)]);
}

#[test]
fn a_literal_that_the_machine_lacks_matters_only_where_it_is_used() {
    assert_eq!(value("A if #smt_on else #slots"), Some(65.0));
    let set = compile_one("A / #slots");
    assert!(
        set.shown()[0]
            .unavailable
            .as_ref()
            .unwrap()
            .as_str()
            .contains("#slots")
    );
    assert!(opened(&set).is_empty());
}

#[test]
#[cfg(target_os = "linux")]
fn this_machines_literals_agree_with_each_other() {
    let facts = MachineFacts::of(&crate::machine::Machine::read(), false);
    let order = [
        "num_cpus",
        "num_cpus_online",
        "num_cores",
        "num_dies",
        "num_packages",
    ];
    let counts: Vec<f64> = order.iter().filter_map(|it| facts.literal(it)).collect();
    assert!(
        counts.len() >= 2 && counts.iter().rev().is_sorted(),
        "{counts:?}"
    );
}

#[test]
fn an_event_with_no_count_leaves_no_value() {
    for formula in [
        "U",
        "min(U,1)",
        "min(1,U)",
        "max(U,1)",
        "max(1,U)",
        "5 if U else 6",
        "A if one else U",
        "U < 1",
        "1 & U",
        "one | U",
        "0 * U",
        "d_ratio(1,U)",
        "d_ratio(U,Z)",
    ] {
        assert_eq!(value(formula), None, "{formula}");
    }
    assert_values(&[("1 | U", 1.0), ("0 & U", 0.0), ("d_ratio(U,0)", 0.0)]);
}

#[test]
fn a_zero_divisor_or_an_overflow_leaves_no_value() {
    for formula in [
        "one/0",
        "A / Z",
        "A % Z",
        "A % (one / 2)",
        "NaN",
        "min(A / Z, 1)",
        "max(A / Z, 1)",
        "A if 1/0 else B",
        "1e308 * A",
        "1 / (1e308 * A)",
    ] {
        assert_eq!(value(formula), None, "{formula}");
    }
    assert!(value("-Z").unwrap().is_sign_positive());
}

#[test]
fn only_events_that_can_matter_are_needed() {
    let cases: &[(&str, &[&str])] = &[
        ("a + b + c + a", &["a", "b", "c"]),
        (
            r"a\,param\=?@ + b\,param\=?@",
            &["a,param=0@", "b,param=0@"],
        ),
        (r"dash\-a - dash\-b", &["dash-a", "dash-b"]),
        (r"msr@tsc\,cpu=cpu_atom@k", &["msr@tsc,cpu=cpu_atom@k"]),
        ("0x10 + 1E3 + 1e+3", &["0x10", "1E3", "1e"]),
        ("1.0 if a > 100.0 else 1.0", &[]),
        ("0 & a > 0", &[]),
        ("a > 0 & 0", &[]),
        ("1 | a > 0", &[]),
        ("a > 0 | 1", &[]),
        ("1 & a > 0", &["a"]),
        ("a > 0 & 1", &["a"]),
        ("0 | a > 0", &["a"]),
        ("a > 0 | 0", &["a"]),
        ("source_count(a)", &["a"]),
        ("0 * a", &["a"]),
        ("a / 0", &[]),
        ("d_ratio(a, 0)", &[]),
        ("a if b else c", &["a", "b", "c"]),
        ("a if 1/0 else b", &["a", "b"]),
        ("a if min(1,2) else b", &["a"]),
        ("missing if has_event(missing) else b", &["b"]),
    ];
    for (formula, events) in cases {
        assert_eq!(opened(&compile_one(formula)), *events, "{formula}");
    }
}

#[test]
fn a_question_mark_becomes_the_parameter() {
    use crate::metric::graph::{Graph, Variant};

    let metric = define("m", r"a\,param\=?@ + b\,param\=?@");
    let catalog = Catalog::new(facts(), vec![metric], Vec::new);
    let variant = Variant {
        parameter: 3,
        ..Variant::default()
    };
    let mut events = AnyEvent::default();
    Graph::new(&catalog).value(catalog.select("m")[0], &variant, &mut events);
    assert_eq!(events.0, ["a,param=3@", "b,param=3@"]);
}

#[test]
fn a_literal_picks_the_branch_to_open() {
    for literal in ["smt_on", "core_wide"] {
        for (setting, event, count) in [(1.0, "a", 5.0), (0.0, "b", 6.0)] {
            let mut facts = facts();
            facts.literals.insert(literal.into(), setting);
            let set = compile(facts, vec![define("m", &format!("a if #{literal} else b"))]);
            assert_eq!(opened(&set), [event]);
            assert_eq!(values(&set, &Row::of(&[(event, count)])), [Some(count)]);
        }
    }
}

#[test]
fn mistakes_are_shown_at_their_column() {
    for (formula, column, part) in [
        ("", 1, "ends"),
        ("two/", 5, "ends"),
        ("1e999", 1, "out of range"),
        ("5 % 0", 3, "zero"),
        ("a % 0.5", 3, "zero"),
        ("1 if 1 else 5 % 0", 15, "zero"),
        ("1 >= 2", 3, "`>=`"),
        ("a<=b", 2, "`<=`"),
        ("a==b", 2, "`==`"),
        ("a=b", 2, "`=`"),
        ("1 && 1", 3, "`&&`"),
        ("!0", 1, "`!`"),
        ("+1", 1, "expected a number"),
        ("a ** 2", 4, "expected a number"),
        ("a $ b", 3, "`$`"),
        ("a\u{a0}\u{2212} b", 3, "U+2212"),
        ("a b", 3, "operator"),
        ("1,000", 2, "`,`"),
        ("min(1 if 1 else 2, 3)", 7, "parentheses"),
        ("1 if 1 if 1 else 2 else 3", 8, "parentheses"),
        ("(1 if 1)", 8, "`else`"),
        ("1 else 2", 3, "`if`"),
        ("min(1)", 6, "two arguments"),
        ("min(1,2,3)", 8, "two arguments"),
        ("MIN(1,2)", 4, "did you mean `min`"),
        ("has_event(1)", 11, "one name"),
        ("2 * (1 + 3", 5, "never closed"),
        ("1)", 2, "without `(`"),
        ("#bad", 1, "unknown literal"),
        ("1 if 1 else #smt_no", 13, "did you mean `#smt_on`"),
        (r"a\:k", 2, "backslash"),
        ("1 / branch-instructions", 5, r"`branch\-instructions`"),
    ] {
        let error = parse(formula).expect_err(formula);
        assert_eq!(error.column, column, "{formula}: {error}");
        assert!(error.message.contains(part), "{formula}: {error}");
    }
}

#[test]
fn limits_are_exact() {
    let nested = |depth| format!("{}1{}", "(".repeat(depth), ")".repeat(depth));
    assert_eq!(value(&nested(MAX_NESTING)), Some(1.0));
    assert!(
        parse(&nested(MAX_NESTING + 1))
            .unwrap_err()
            .message
            .contains("256")
    );

    let long = |length: usize| format!("{}1", "-".repeat(length - 1));
    assert_eq!(value(&long(MAX_LENGTH)), Some(-1.0));
    assert!(
        parse(&long(MAX_LENGTH + 1))
            .unwrap_err()
            .message
            .contains("65536")
    );

    let sum = |count| Vec::from_iter((0..count).map(|n| format!("e{n}"))).join("+");
    assert_eq!(opened(&compile_one(&sum(256))).len(), 256);
    let set = compile_one(&sum(257));
    assert!(
        set.shown()[0]
            .unavailable
            .as_ref()
            .unwrap()
            .as_str()
            .contains("256")
    );
    assert!(opened(&set).is_empty());
}

#[test]
fn a_threshold_sees_unscaled_values_and_opens_its_own_events() {
    let set = compile(
        facts(),
        vec![Definition {
            scale_unit: "100%".into(),
            threshold: "m > 0.5 | extra > 1".into(),
            ..define("m", "a / 4")
        }],
    );
    assert_eq!(opened(&set), ["a", "extra"]);
    assert_eq!(set.keys(0), ["a"]);
    let judge =
        |counts: &[_]| set.evaluate(&Row::of(counts))[0].map(|it| (it.value, it.past_threshold));
    assert_eq!(
        judge(&[("a", 1.0), ("extra", 0.0)]),
        Some((25.0, Some(false)))
    );
    assert_eq!(
        judge(&[("a", 1.0), ("extra", 2.0)]),
        Some((25.0, Some(true)))
    );
    assert_eq!(judge(&[("a", 3.0)]), Some((75.0, Some(true))));
    assert_eq!(judge(&[("a", 1.0)]), Some((25.0, None)));
    assert_eq!(judge(&[("extra", 2.0)]), None);
}

#[test]
fn a_metric_that_mixes_compensated_and_plain_counts_uses_neither_compensated() {
    let definitions = [
        ("alone", "a * 2"),
        ("mixed", "a / b"),
        ("through", "alone / b"),
        ("timed", "a / duration_time"),
    ];
    let set = compile(facts(), definitions.map(|(n, f)| define(n, f)).into());
    let mut row = Row::of(&[("b", 10.0)]);
    let count = Count {
        value: 80.0,
        uncompensated: 100.0,
        compensated: true,
    };
    row.0.insert("a", count);
    assert_eq!(values(&set, &row), [160.0, 10.0, 20.0, 50.0].map(Some));
}

#[test]
fn a_saved_set_keeps_its_format() {
    let saved = r##"{
        "shown": [{"name": "m", "formula": "", "description": "", "unit": "%", "unavailable": null,
                   "scale": 100.0, "keys": ["a#2"], "value_step": 1, "threshold_step": null}],
        "steps": [
            {"formula": "a if #smt_on else b",
             "inputs": {"#smt_on": {"constant": 1.0}, "a": {"count": "a#2"}}},
            {"formula": "inner / duration_time",
             "inputs": {"inner": {"step": 0}, "duration_time": "duration"}}]}"##;
    let set: MetricSet = serde_json::from_str(saved).unwrap();
    let row = Row::of(&[("a", 1.0), ("a#2", 3.0)]);
    assert_eq!(values(&set, &row), [Some(150.0)]);

    let again: MetricSet = serde_json::from_str(&serde_json::to_string(&set).unwrap()).unwrap();
    assert_eq!(again, set);

    let looped: MetricSet =
        serde_json::from_str(&saved.replace(r#""step": 0"#, r#""step": 1"#)).unwrap();
    assert_eq!(values(&looped, &row), [None]);
}
