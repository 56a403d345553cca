//! Made-up tables, for every field and every way to be broken.

use tempfile::TempDir;

use super::*;
use crate::machine::Machine;

const MAPFILE: &str = "Family-model,Version,Filename,EventType\r
\r
# The stepping decides between the next two.\r
GenuineIntel-6-5E-[2-9],v1,later,core\r
GenuineIntel-6-(5E|8F|97),v1,model,core\r
GenuineIntel-6-[[:xdigit:]]+,v1,rest,core\r
";

fn tables(events: &str) -> TempDir {
    let root = TempDir::new().unwrap();
    write(root.path(), "arch/x86/mapfile.csv", MAPFILE);
    write(root.path(), "arch/x86/model/events.json", events);
    write(root.path(), "arch/x86/model/metricgroups.json", "{}");
    root
}

fn resolver(machine: Machine, root: &TempDir) -> Resolver {
    Resolver::new(&machine, Some(&root.path().join("arch")))
}

#[test]
fn fields_become_terms() {
    let root = tables(
        r#"[
        {"EventName": "FLAGS", "EventCode": "0X0E", "UMask": "0x1", "CounterMask": "10",
         "Invert": "1", "EdgeDetect": "1", "AnyThread": "1", "SampleAfterValue": "7", "New": "x"},
        {"EventName": "ZEROS", "EventCode": "0x2e", "PortMask": "0x00", "MSRIndex": "0", "UMask": ""},
        {"EventName": "OFFCORE", "EventCode": "0xB7, 0xBB", "UMask": "0x01,0x02",
         "MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x3FFC408000"},
        {"EventName": "MODULE", "EventCode": "0x2a", "MSRIndex": "0x3E2", "MSRValue": "5"},
        {"EventName": "LATENCY", "EventCode": "0xcd", "MSRIndex": "0x3F6", "MSRValue": "0x80"},
        {"EventName": "FRONT", "EventCode": 198, "MSRIndex": "0x3F7", "MSRValue": "0x11"},
        {"EventName": "WHOLE", "ConfigCode": "0x123456"},
        {"EventName": "FILTERED", "EventCode": "1", "Filter": "config1=0x40"},
        {"EventName": "INST_RETIRED.ANY", "UMask": "0x1"},
        {"EventName": "CPU_CLK_UNHALTED.THREAD_ANY", "UMask": "0x2", "AnyThread": "1"},
        {"EventName": "CPU_CLK_UNHALTED.REF_TSC", "UMask": "0x3"},
        {"EventName": "OLD.CACHE", "LegacyCacheCode": "0x10002"},
        {"Unit": "core", "CountersNumFixed": 3}
        ]"#,
    );
    let resolver = resolver(fake::skylake().machine(), &root);
    for (name, expected) in [
        ("flags", (4, 0x0aa4_010e, 0)),
        ("zeros", (4, 0x2e, 0)),
        ("offcore", (4, 0x1b7, 0x3f_fc40_8000)),
        ("module", (4, 0x2a, 5)),
        ("latency", (4, 0xcd, 0x80)),
        ("front", (4, 0xc6, 0x11)),
        ("whole", (4, 0x12_3456, 0)),
        ("filtered", (4, 1, 0x40)),
        ("inst_retired.any", (4, 0xc0, 0)),
        ("cpu_clk_unhalted.thread_any", (4, 0x20_003c, 0)),
        ("cpu_clk_unhalted.ref_tsc", (4, 0x300, 0)),
        ("old.cache", (3, 0x1_0002, 0)),
    ] {
        assert_eq!(codes(&resolver, name), [expected], "{name}");
    }
    assert_eq!(resolver.take_warnings(), [""; 0]);
    let known = resolver.known_events();
    assert_eq!(
        known
            .iter()
            .filter(|event| event.source == "vendor")
            .count(),
        12
    );
    for event in known {
        assert!(resolver.event(&event.name).is_ok(), "{event:?}");
    }
}

#[test]
fn units_choose_the_pmu() {
    let root = tables(
        r#"[
        {"EventName": "BOTH", "EventCode": "1", "Unit": "cpu_core"},
        {"EventName": "BOTH", "EventCode": "2", "Unit": "cpu_atom"},
        {"EventName": "READS", "EventCode": "5", "Unit": "iMC", "ScaleUnit": "6.4e1Bytes"},
        {"EventName": "WIDE", "EventCode": "5", "ExtSel": "1", "Unit": "QPI LL"},
        {"EventName": "THREADS", "EventCode": "5", "AnyThread": "1"}
        ]"#,
    );
    let hybrid = resolver(fake::alder_lake().machine(), &root);
    assert_eq!(codes(&hybrid, "both"), [(4, 1, 0), (10, 2, 0)]);
    assert_eq!(codes(&hybrid, "cpu_atom/both/"), [(10, 2, 0)]);
    for lacking in ["reads", "threads"] {
        assert!(matches!(
            hybrid.event(lacking),
            Err(EventError::Unsupported(_))
        ));
    }

    let server = fake::sapphire_rapids()
        .pmu("uncore_qpi_0", 60)
        .pmu_files("uncore_qpi_0", &[("format/event", "config:0-7,21")]);
    let server = resolver(server.machine(), &root);
    assert_eq!(codes(&server, "reads"), [(30, 5, 0), (31, 5, 0)]);
    assert_eq!(codes(&server, "wide"), [(60, 0x20_0005, 0)]);
    let reads = server.event("reads").unwrap();
    assert_eq!((reads.scale, &*reads.unit), (64.0, "Bytes"));
}

#[test]
fn the_first_matching_row_wins() {
    let root = tables(r#"[{"EventName": "which", "EventCode": "1"}]"#);
    for (model, code) in [("later", 2), ("rest", 3)] {
        let events = format!("\u{feff}[{{\"EventName\": \"which\", \"EventCode\": \"{code}\"}}]");
        write(root.path(), &format!("arch/x86/{model}/e.json"), &events);
    }
    for (id, code) in [
        (None, 1),
        (Some("GenuineIntel-6-5E-3"), 2),
        (Some("GenuineIntel-6-AF"), 3),
    ] {
        let resolver = resolver(fake::skylake().machine_with_cpu_id(id), &root);
        assert_eq!(codes(&resolver, "which"), [(4, code, 0)], "{id:?}");
    }
}

#[test]
fn the_directories_above_and_below_arch_work_too() {
    let root = tables(r#"[{"EventName": "found", "EventCode": "1"}]"#);
    for dir in ["", "arch/x86/"] {
        let resolver = Resolver::new(&fake::skylake().machine(), Some(&root.path().join(dir)));
        assert_eq!(codes(&resolver, "found"), [(4, 1, 0)]);
    }
}

#[test]
fn big_little_takes_a_table_for_each_pmu() {
    let root = TempDir::new().unwrap();
    let write = |path: &str, text| write(root.path(), &format!("arch/arm64/{path}"), text);
    write(
        "mapfile.csv",
        "0x410fd050,v1,arm/little,core\n0x410fd0b0,v1,arm/big,core",
    );
    write(
        "standard.json",
        r#"[{"EventName": "SHARED", "EventCode": "0x21", "BriefDescription": "Standard"},
            {"MetricName": "rate", "MetricExpr": "SHARED / 2", "ScaleUnit": "100%"}]"#,
    );
    write(
        "arm/little/e.json",
        r#"[{"ArchStdEvent": "shared", "EventCode": "0x99"}]"#,
    );
    write(
        "arm/big/e.json",
        r#"[{"ArchStdEvent": "SHARED"}, {"EventName": "BIG", "EventCode": "0x100"},
            {"ArchStdEvent": "RATE", "MetricExpr": "SHARED / 4", "ScaleUnit": ""},
            {"ArchStdEvent": "MISSING"}]"#,
    );
    let resolver = resolver(fake::big_little().machine(), &root);
    assert_eq!(codes(&resolver, "shared"), [(8, 0x21, 0), (9, 0x21, 0)]);
    assert_eq!(codes(&resolver, "big"), [(9, 0x100, 0)]);
    let rate = metrics(&resolver).next().unwrap();
    let fields = ["MetricName", "MetricExpr", "ScaleUnit"].map(|key| rate.text(key).unwrap());
    assert_eq!(fields, ["rate", "SHARED / 4", "100%"]);
    assert_mentions(
        &resolver.take_warnings().concat(),
        "e.json:3: unknown ArchStdEvent `MISSING`",
    );
}

#[test]
fn what_is_broken_gives_path_line_and_cause_and_the_rest_works() {
    let root = tables(
        r#"[
        {"EventName": "good", "EventCode": "1"},
        {"EventName": "bad", "EventCode": "0xZZ"},
        {"EventName": "odd", "MSRIndex": "0x123", "MSRValue": "1"}
        ]"#,
    );
    let write = |path: &str, text: &str| write(root.path(), &format!("arch/x86/{path}"), text);
    write("model/comma.json", "[\n{\"EventName\": \"a\"}\n{}]");
    write("model/number.json", "[\n{},\n7]");
    write("model/dir.json/inside", "");
    write(
        "model/pair.json",
        "[{\n\"EventName\": \"\\ud800\",\n\"A\": 1}]",
    );
    write(
        "mapfile.csv",
        &format!("nonsense\nGenuineIntel-(,v1,x,core\n{MAPFILE}"),
    );

    let resolver = resolver(fake::skylake().machine(), &root);
    assert_eq!(codes(&resolver, "good"), [(4, 1, 0)]);
    assert_mentions(
        &error(&resolver, "bad"),
        "events.json:3: EventCode `0xZZ` is not a number",
    );
    assert_mentions(
        &error(&resolver, "odd"),
        "events.json:4: unknown MSRIndex 0x123",
    );
    let warnings = resolver.take_warnings();
    let expected = [
        "mapfile.csv:1: expected `pattern,version,directory,type`",
        "mapfile.csv:2: `GenuineIntel-(` is not a regular expression",
        "comma.json:3: expected `,` or `]`",
        "dir.json: not a regular file",
        "number.json:3: invalid type",
        "pair.json:2: a `\\u` escape is half",
    ];
    assert_eq!(warnings.len(), expected.len(), "{warnings:?}");
    for (warning, part) in warnings.iter().zip(expected) {
        assert_mentions(warning, part);
        assert_mentions(warning, root.path().to_str().unwrap());
    }
}

#[test]
fn a_cpu_without_tables_is_named() {
    let root = tables("[]");
    let resolver = resolver(fake::zen4().machine(), &root);
    assert!(resolver.vendor_files().is_empty());
    assert_mentions(
        &resolver.take_warnings().concat(),
        "no row for the CPU AuthenticAMD-25-11-1",
    );
}

#[test]
fn a_users_metric_inherits_from_the_architectures() {
    let root = TempDir::new().unwrap();
    write(
        root.path(),
        "arch/arm64/mapfile.csv",
        "0x410fd0c0,v1,arm/n1,core",
    );
    write(
        root.path(),
        "arch/arm64/standard.json",
        r#"[{"EventName": "SHARED", "EventCode": "0x21"},
            {"MetricName": "rate", "MetricExpr": "a / 2", "ScaleUnit": "100%"},
            {"MetricName": "whole", "MetricExpr": "a / 3"}]"#,
    );
    let text = r#"[{"ArchStdEvent": "RATE", "MetricExpr": "a / 4", "ScaleUnit": ""},
        {"ArchStdEvent": "whole"}, {"ArchStdEvent": "SHARED"}]"#;
    let read = |resolver: Option<&Resolver>| {
        let file = crate::tables::MetricFile::parse(text, "mine.json", resolver);
        assert_eq!(file.problems, [""; 0]);
        let metrics = file.definitions.into_iter();
        Vec::from_iter(metrics.map(|it| [it.name, it.formula, it.scale_unit]))
    };
    let resolver = resolver(fake::neoverse_n1().machine(), &root);
    assert_eq!(
        read(Some(&resolver)),
        [["rate", "a / 4", "100%"], ["whole", "a / 3", ""]]
    );
    assert_eq!(read(None), [["RATE", "a / 4", ""]]);
}
