//! Events that need no terms, and modifiers.

use super::*;

#[test]
fn generic_names_in_any_case() {
    let bench = Bench::on(fake::skylake());
    for (text, kind, config) in [
        ("task-clock", 1, 1),
        (" Page-Faults ", 1, 2),
        ("faults", 1, 2),
        ("cs", 1, 3),
        ("cgroup-switches", 1, 11),
        ("CYCLES", 0, 0),
        ("cpu-cycles", 0, 0),
        ("branches", 0, 4),
        ("branch-misses", 0, 5),
        ("idle-cycles-backend", 0, 8),
        ("ref-cycles", 0, 9),
        ("L1-dcache-load-misses", 3, 0x1_0000),
        ("l1d-write-miss", 3, 0x1_0100),
        ("L1-icache-speculative-read", 3, 0x201),
        ("LLC-misses", 3, 0x1_0002),
        ("Data-TLB-stores", 3, 0x103),
        ("iTLB", 3, 4),
        ("branch-load-misses", 3, 0x1_0005),
        ("node-prefetch-refs", 3, 0x206),
        ("r1a8", 4, 0x1a8),
        ("r0x1A8", 4, 0x1a8),
        ("rffffffffffffffff", 4, u64::MAX),
        ("1:2", 1, 2),
        ("4:0x3c", 4, 0x3c),
        ("12:0", 12, 0),
    ] {
        assert_eq!(bench.codes(text), [(kind, config)], "{text}");
        assert_eq!(bench.event(text).name, text.trim());
    }
}

#[test]
fn every_listed_generic_name_resolves() {
    let bench = Bench::on(fake::skylake());
    let listed = generic_events();
    assert_eq!(listed.len(), 10 + 10 + 7 + 5 + 32);
    for (name, kind, _) in listed {
        assert_eq!(bench.only(&name).kind, kind, "{name}");
    }
}

#[test]
fn clocks_count_nanoseconds_however_they_are_named() {
    let bench = Bench::on(fake::no_pmu());
    for text in [
        "task-clock",
        "1:0",
        "software/config=1/",
        "software/cpu-clock/",
    ] {
        assert_eq!(bench.event(text).unit, "ns", "{text}");
        assert_eq!(bench.only(text).class, Class::Software, "{text}");
        assert_eq!(bench.only(text).pmu, None, "{text}");
    }
    assert_eq!(bench.event("page-faults").unit, "");
}

#[test]
fn hardware_events_resolve_without_a_core_pmu() {
    let bench = Bench::on(fake::no_pmu());
    assert_eq!(bench.codes("instructions"), [(0, 1)]);
    assert_eq!(bench.codes("rc0"), [(4, 0xc0)]);
    assert_eq!(bench.only("LLC-loads").class, Class::Core);
    for text in ["cpu/event=0x3c/", "widgets.any", "cycles/cmask=1/"] {
        bench.assert_unsupported(text, "no hardware counters");
    }
}

#[test]
fn a_hybrid_counts_on_each_core_pmu() {
    let bench = Bench::on(fake::alder_lake());
    assert_eq!(
        bench.codes("instructions"),
        [(0, 4 << 32 | 1), (0, 10 << 32 | 1)]
    );
    assert_eq!(
        bench.codes("LLC-loads"),
        [(3, 4 << 32 | 2), (3, 10 << 32 | 2)]
    );
    assert_eq!(bench.codes("r3c"), [(4, 0x3c), (10, 0x3c)]);
    assert_eq!(bench.codes("widgets.any"), [(4, 0x3412), (10, 0x3412)]);
    assert_eq!(bench.codes("widgets.big"), [(4, 0x3412)]);
    assert_eq!(bench.codes("page-faults"), [(1, 2)]);
    bench.assert_unsupported("cpu_atom/widgets.big/", "only the PMU `cpu_core`");

    let atom = bench.only("cpu_atom/cycles/");
    assert_eq!((atom.kind, atom.config), (0, 10 << 32));
    assert_eq!(atom.pmu.as_deref(), Some("cpu_atom"));
    assert_eq!(atom.cpus, Some([4, 5, 6, 7].into()));
    assert_eq!(bench.only("0:0xa00000000"), atom);

    let arm = Bench::on(fake::big_little());
    assert_eq!(arm.codes("cycles"), [(0, 8 << 32), (0, 9 << 32)]);
}

#[test]
fn arm_events_know_how_to_ask_for_register_reads() {
    let cycles = Bench::on(fake::neoverse_n1()).only("cycles");
    assert_eq!((cycles.user_read_config1, cycles.config1), (2, 0));
    assert_eq!((cycles.config, cycles.cpus), (0, None));
    assert_eq!(
        Bench::on(fake::skylake()).only("cycles").user_read_config1,
        0
    );
}

#[test]
fn modifiers_set_only_their_own_bits() {
    let bench = Bench::on(fake::skylake());
    let bits = |text| {
        let it = bench.only(text);
        let flags = [
            (it.levels_given, "given"),
            (it.exclude_user, "-user"),
            (it.exclude_kernel, "-kernel"),
            (it.exclude_hv, "-hv"),
            (it.exclude_guest, "-guest"),
            (it.exclude_host, "-host"),
            (it.exclude_idle, "-idle"),
            (it.pinned, "pinned"),
            (it.exclusive, "exclusive"),
        ];
        let set = flags.iter().filter(|flag| flag.0).map(|flag| flag.1);
        set.collect::<Vec<_>>().join(" ")
    };
    for (text, expected) in [
        ("cycles", ""),
        ("msr/tsc/", ""),
        ("power/energy-pkg/", ""),
        ("cycles:u", "given -kernel -hv"),
        ("cycles:k:u", "given -hv"),
        ("cycles : h", "given -user -kernel"),
        ("cpu/event=0x3c/k", "given -user -hv"),
        ("cpu/event=0x3c/:k", "given -user -hv"),
        ("widgets.any:u", "given -kernel -hv"),
        ("4:0x3c:u", "given -kernel -hv"),
        ("mem:0x10:w:u", "given -kernel -hv"),
        ("cycles:H", "-guest"),
        ("cycles:G", "-host"),
        ("cycles:GH", ""),
        ("cycles:IDeX", "-idle pinned exclusive"),
    ] {
        assert_eq!(bits(text), expected, "{text}");
    }
}

#[test]
fn breakpoints() {
    let bench = Bench::on(fake::no_pmu());
    let instruction = if cfg!(target_arch = "aarch64") {
        4
    } else {
        size_of::<usize>() as u64
    };
    for (text, access, length) in [
        ("mem:0x1000", 3, 4),
        ("mem:4096:u", 3, 4),
        ("MEM:0x1000/8:W", 2, 8),
        ("mem:0x1000/1", 3, 1),
        ("mem:0x1000:r", 1, 4),
        ("mem:0x1000:x", 4, instruction),
        ("mem:0x1000/2:rw/name=flag/", 3, 2),
    ] {
        let it = bench.only(text);
        assert_eq!(
            (it.kind, it.class, it.config1),
            (5, Class::Breakpoint, 0x1000),
            "{text}"
        );
        assert_eq!((it.breakpoint_type, it.config2), (access, length), "{text}");
    }
    bench.assert_invalid("mem:7ffe10", "not an address");
    bench.assert_invalid("mem:0x10/0", "not a length");
    bench.assert_invalid("mem:0x10:wx", "not both");
    bench.assert_invalid("mem:0x10:wu", "not an access");
}

#[test]
fn tracepoints() {
    let bench = Bench::on(with_tracepoints(fake::no_pmu()));
    assert_eq!(bench.codes("Sched:SCHED_SWITCH:k"), [(2, 301)]);
    assert_eq!(bench.only("kmem:kmalloc").class, Class::Tracepoint);
    bench.assert_invalid("sched:sched_swich", "did you mean `sched:sched_switch`");
    bench.assert_invalid("sched:enable", "unknown tracepoint");
    bench.assert_invalid("sched:*", "several events");
    Bench::on(fake::no_pmu()).assert_unsupported("sched:sched_switch", "not mounted");
}

#[test]
fn sampling_is_refused_by_name() {
    let bench = Bench::on(fake::zen4().pmu("ibs_op", 11));
    for (text, part) in [
        ("cycles:pp", "`p`"),
        ("cycles:uP", "`P`"),
        ("cycles:S", "`S`"),
        ("widgets.any:R", "`R`"),
        ("cpu/event=0x76,freq=1000/", "`freq` is for sampling"),
        ("cycles/call-graph=dwarf/", "`call-graph` is for sampling"),
        ("dummy", "for sampling"),
        ("ibs_op//", "for sampling"),
    ] {
        bench.assert_invalid(text, part);
    }
}

#[test]
fn mistakes_name_their_cause() {
    let bench = Bench::on(fake::skylake());
    for (text, part) in [
        ("cylces", "unknown event `cylces`; did you mean `cycles`?"),
        ("page_faults:u", "did you mean `page-faults`"),
        (
            "L1-dcache-load-mises",
            "did you mean `L1-dcache-load-misses`",
        ),
        ("widgets.ayn", "did you mean `widgets.any`"),
        ("cycles:uu", "`u` is repeated"),
        ("cycles:U", "did you mean `u`"),
        ("cycles:user", "unknown modifier `s`"),
        ("cycles:W", "for groups"),
        ("iTLB-stores", "no such operation"),
        ("r11112222333344445", "16 hex digits"),
        ("cycles instructions", "commas"),
        ("4294967296:1", "32 bits"),
        ("duration_time", "wall time"),
        (":u", "name is missing"),
        (&"x".repeat(2000), "at most 1024 bytes"),
    ] {
        bench.assert_invalid(text, part);
    }
}

#[test]
fn a_pasted_sampling_period_changes_nothing() {
    let bench = Bench::on(fake::skylake());
    for (pasted, plain) in [
        ("cpu/event=0xc4,period=100003,umask=0x20/", "r20c4"),
        (
            "cpu/event=0xc4,umask=0x20,period=0x186a3,name='TAKEN'/u",
            "r20c4:u",
        ),
        ("page-faults/period=100003/", "page-faults"),
        ("cycles/period=1/", "cycles"),
        ("widgets.any/period=7/", "widgets.any"),
    ] {
        assert_eq!(bench.only(pasted), bench.only(plain), "{pasted}");
    }
}

#[test]
fn a_modifier_that_the_kernel_would_ignore_is_not_counted() {
    let bench = Bench::on(fake::skylake());
    for text in [
        "task-clock:u",
        "task-clock:k",
        "cpu-clock:uh",
        "software/config=1/u",
        "1:0:k",
        "faults:G",
    ] {
        bench.assert_unsupported(text, "the kernel ignores");
    }
    for text in [
        "task-clock:uk",
        "task-clock:D",
        "faults:u",
        "faults:H",
        "cycles:G",
    ] {
        bench.event(text);
    }
}
