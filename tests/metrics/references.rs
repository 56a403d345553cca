use super::*;

#[rustfmt::skip]
fn table() -> Metrics {
    metrics(&[
        ("CPI", "1 / IPC", "speed"),
        ("IPC", "retired / clock", "group1;speed"),
        ("frontend", "undelivered / (4 * (clock / 2 * (1 + alone / reference)))", ""),
        ("data_stalls", r"data\-misses / retired", ""),
        ("code_stalls", r"code\-misses / retired", ""),
        ("cache_miss_cycles", "(data_stalls + code_stalls)", "group1"),
        ("hits", "read_hit + prefetch_hit + store_hit", ""),
        ("misses", "max(reads - read_hit, 0) + prefetch_miss + store_miss", ""),
        ("requests", "hits + misses", ""),
        ("hit_share", "d_ratio(hits, requests)", "L2"),
        ("miss_share", "d_ratio(misses, requests)", "L2"),
        ("fill_rate", "64 * fills / 1000000000 / duration_time", ""),
        ("M1", "ipc + M2", ""),
        ("M2", "ipc + M1", ""),
        ("M3", "1/M3", ""),
        ("uses_cycle", "M2 + 1", ""),
        ("skips_cycle", "M1 if 0 else 7", ""),
    ])
}

#[test]
fn metrics_refer_to_metrics_and_come_in_groups() {
    let table = table();
    let counts = [
        ("retired", 300.0),
        ("clock", 200.0),
        ("undelivered", 300.0),
        ("alone", 400.0),
        ("reference", 600.0),
    ];
    assert_eq!(
        show(&table, "ipc,FRONTEND", &counts),
        "IPC=1.5 frontend=0.45"
    );

    let counts = [
        ("data-misses", 300.0),
        ("code-misses", 200.0),
        ("retired", 400.0),
        ("clock", 200.0),
    ];
    assert_eq!(
        show(&table, "group1", &counts),
        "IPC=2 cache_miss_cycles=1.25"
    );
    assert_eq!(
        show(&table, "speed,group1", &counts),
        "CPI=0.5 IPC=2 cache_miss_cycles=1.25"
    );

    let counts = [
        ("read_hit", 100.0),
        ("prefetch_hit", 200.0),
        ("store_hit", 300.0),
        ("reads", 400.0),
        ("prefetch_miss", 500.0),
        ("store_miss", 600.0),
    ];
    assert_eq!(show(&table, "L2", &counts), "hit_share=0.3 miss_share=0.7");

    let counts = [("fills", 4e6), ("duration_time", 2e8)];
    assert_eq!(
        show(&table, "fill_rate,IPC", &counts),
        "fill_rate=1.28 IPC=none"
    );
}

#[test]
fn a_cycle_names_its_members_and_spares_the_rest() {
    let readings = table()
        .evaluate("M1,M3,uses_cycle,skips_cycle", [("ipc", 1.0)])
        .unwrap();
    for (reading, cycle) in readings
        .iter()
        .zip(["M1 -> M2 -> M1", "M3 -> M3", "M1 -> M2 -> M1"])
    {
        assert!(reading.reason().unwrap().ends_with(cycle), "{reading:?}");
    }
    assert_eq!(readings[3].value(), Some(7.0));
}

#[test]
fn a_reference_gives_the_value_before_its_scale() {
    let metrics = metrics(&[("twice", "2 * branch_miss", "")]);
    let counts = [("branch-instructions", 8.0), ("branch-misses", 1.0)];
    assert_eq!(
        show(&metrics, "branch_miss,twice", &counts),
        "branch_miss=12.5%! twice=0.25"
    );
}

#[test]
fn bad_requests_are_errors() {
    let error = |selection, counts: &[(&str, f64)]| {
        let result = Metrics::new().evaluate(selection, counts.iter().copied());
        result.unwrap_err().to_string()
    };
    assert!(error("IPC,branch_mis", &[]).contains("did you mean `branch_miss`?"));
    assert!(error("IPC", &[("cycles", 1.0), ("cycles", 2.0)]).contains("twice"));
    let counts = [("cycles", f64::INFINITY), ("instructions", 1.0)];
    assert_eq!(show(&Metrics::new(), "IPC", &counts), "IPC=none");
}

#[test]
fn huge_input_needs_little_stack() {
    const LENGTH: usize = 20_000;
    let chain = |first: &str| {
        let mut formulas = vec![("m0".to_owned(), first.to_owned())];
        formulas.extend(
            (1..LENGTH).map(|n| (format!("m{n}"), format!("(m{0} + m{0}) / 2 + 1", n - 1))),
        );
        metrics(&Vec::from_iter(
            formulas
                .iter()
                .map(|(name, formula)| (&**name, &**formula, "")),
        ))
    };
    let run = move || {
        let last = format!("m{}", LENGTH - 1);
        assert_eq!(
            show(&chain("a"), &last, &[("a", 1.0)]),
            format!("{last}={LENGTH}")
        );
        let looped = chain(&last).evaluate(&last, [("a", 1.0)]).unwrap();
        assert!(
            looped[0]
                .reason()
                .is_some_and(|it| it.contains("cycle") && it.len() < 1000)
        );

        let shapes = metrics(&[
            ("sum", &["a"; LENGTH].join("+"), ""),
            ("negated", &("-".repeat(LENGTH) + "a"), ""),
            ("choice", &("0 if z else ".repeat(5000) + "a"), ""),
            ("nested", &"(".repeat(LENGTH), ""),
        ]);
        let shown = show(&shapes, "No_group", &[("a", 1.0), ("z", 0.0)]);
        assert_eq!(shown, "sum=20000 negated=1 choice=1 nested=none");

        let (open, close) = ("[".repeat(LENGTH), "]".repeat(LENGTH));
        let json = format!(r#"[{{"MetricName": "m", "MetricExpr": "1", "Notes": {open}{close}}}]"#);
        assert_eq!(show(&Metrics::from_json(&json).unwrap(), "m", &[]), "m=1");
    };
    let thread = std::thread::Builder::new().stack_size(64 << 10);
    thread.spawn(run).unwrap().join().unwrap();
}
