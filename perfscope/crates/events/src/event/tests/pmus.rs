//! `pmu/terms/` and the names in sysfs.

use super::*;

#[test]
fn terms_go_where_the_formats_say() {
    let bench = Bench::on(fake::skylake());
    for (text, config, config1) in [
        ("cpu/event=0x3c,umask=1/", 0x13c, 0),
        ("CPU/ Event = 0X3C , edge, inv, cmask=10 /", 0x0a84_003c, 0),
        ("cpu/config=0x1234,config1=7/", 0x1234, 7),
        ("cpu/cmask=1,r1a8/", 0x0100_01a8, 0),
        ("cpu/mem-loads/", 0x1cd, 3),
        ("cpu/mem-loads,ldlat=4/", 0x1cd, 4),
        ("mem-loads/ldlat=4/", 0x1cd, 4),
        ("cpu/event=mem-loads/", 0x1cd, 3),
        ("cpu/WIDGETS.ANY,umask=0x80/", 0x8012, 0),
        ("widgets.any/cmask=1,edge/", 0x0104_3412, 0),
        ("cycles/cmask=2/", 0x0200_003c, 0),
        ("cpu/cycles,any,metric-id=x/", 0x20_003c, 0),
    ] {
        let it = bench.only(text);
        assert_eq!(
            (it.kind, it.config, it.config1),
            (4, config, config1),
            "{text}"
        );
    }
    let zen = Bench::on(fake::zen4());
    assert_eq!(
        zen.codes("cpu/event=0x1a0,umask=0x1e/"),
        [(4, 0x1_0000_1ea0)]
    );
    let arm = Bench::on(fake::neoverse_n1());
    assert_eq!(arm.codes("cpu/event=0x23/"), [(8, 0x23)]);
    assert_eq!(arm.codes("INST_RETIRED"), [(8, 8)]);
}

#[test]
fn a_name_term_names_the_event() {
    let bench = Bench::on(fake::skylake());
    assert_eq!(bench.event("cpu/event=0x3c,name=Clock/u").name, "Clock");
    assert_eq!(bench.event("cycles/name='a,b/c'/").name, "a,b/c");
    assert_eq!(bench.event("software/task-clock,name=t/").unit, "ns");
}

#[test]
fn uncore_events_cover_every_instance() {
    let bench = Bench::on(fake::sapphire_rapids());
    for text in [
        "uncore_imc/cas_count_read/",
        "imc/cas_count_read/",
        "uncore_imc_?/cas_count_read/",
        "cas_count_read",
    ] {
        let event = bench.event(text);
        assert_eq!(bench.codes(text), [(30, 0xcf05), (31, 0xcf05)], "{text}");
        assert_eq!(
            (event.scale, &*event.unit),
            (1.0 / 16384.0, "MiB"),
            "{text}"
        );
        assert_eq!(event.encodings[1].class, Class::Uncore);
        assert_eq!(event.encodings[1].cpus, Some([0, 4].into()));
    }
    assert_eq!(
        bench.codes("uncore_cha_1/event=0x35,umask=0xc817fe01/"),
        [(21, 0x00c8_17fe_0000_0135)]
    );
    assert_eq!(bench.only("power/energy-pkg,cpu=4/").cpus, Some([4].into()));
    assert_eq!(bench.only("msr/tsc/").class, Class::Other);
}

#[test]
fn unlike_pmus_are_never_added_together() {
    let alias = [
        ("events/inst_retired", "event=1"),
        ("events/beats", "event=2"),
        ("format/event", "config:0-7"),
    ];
    let fake = fake::neoverse_n1()
        .pmu("arm_dsu_0", 20)
        .pmu_files("arm_dsu_0", &alias)
        .pmu("arm_cmn_0", 21)
        .pmu_files("arm_cmn_0", &alias);
    let bench = Bench::on(fake);
    assert_eq!(bench.codes("inst_retired"), [(8, 8)]);
    assert_eq!(bench.codes("arm_dsu/beats/"), [(20, 2)]);
    bench.assert_invalid("beats", "both `arm_cmn_0` and `arm_dsu_0`");
}

#[test]
fn topdown_events_are_marked_however_they_are_named() {
    let bench = Bench::on(fake::icelake());
    for (text, is_slots) in [
        ("slots", true),
        ("r400", true),
        ("cpu/topdown-retiring/", false),
        ("cpu/umask=0x83/", false),
    ] {
        let it = bench.only(text);
        assert_eq!(
            (it.class, it.is_slots()),
            (Class::Topdown, is_slots),
            "{text}"
        );
    }
    assert_eq!(bench.only("r300").class, Class::Core);

    let hybrid = Bench::on(fake::alder_lake());
    assert_eq!(hybrid.only("slots").pmu.as_deref(), Some("cpu_core"));
    assert_eq!(hybrid.only("cpu_atom/topdown-retiring/").class, Class::Core);
    Bench::on(fake::skylake()).assert_unsupported("slots", "does not offer");
}

#[test]
fn a_cpu_term_is_honoured_or_refused() {
    let bench = Bench::on(fake::alder_lake());
    assert_eq!(bench.codes("cycles/cpu=cpu_atom/"), [(0, 10 << 32)]);
    bench.assert_unsupported("msr/tsc,cpu=cpu_core/", "cannot confine");
}

#[test]
fn an_alias_may_leave_a_parameter_open() {
    let bench =
        Bench::on(fake::skylake().pmu_files("cpu/events", &[("port", "event=0xa1,umask=?")]));
    assert_eq!(bench.codes("cpu/port,umask=2/"), [(4, 0x2a1)]);
    bench.assert_invalid("port", "needs a value for `umask`");
}

#[test]
fn mistakes_differ_from_what_the_machine_lacks() {
    let bench = Bench::on(fake::skylake());
    for (text, part) in [
        ("cpu/event=0x100/", "8 bits wide"),
        ("cpu/event=1,umsk=1/", "did you mean `umask`"),
        ("cpu/event=1,egde/", "did you mean `edge`"),
        ("cpu/mem-loads,egde/", "did you mean `edge`"),
        ("cpu/umask=0x/", "needs a decimal or 0x number"),
        ("cpu/event=0x3c", "closing `/`"),
        ("cpu//", "between the slashes"),
        ("cpuu/event=1/", "did you mean `cpu`"),
        ("powr/energy-pkg/", "did you mean `power`"),
        ("page-faults/cmask=1/", "takes no term `cmask`"),
        ("cycles/name=/", "needs a value"),
    ] {
        bench.assert_invalid(text, part);
    }
    bench.assert_unsupported("cpu_atom/event=1/", "no PMU `cpu_atom`");
    bench.assert_unsupported("cstate_pkg/c6-residency/", "no PMU `cstate_pkg`");
    bench.assert_unsupported("msr/aperf/", "no event `aperf`");
    bench.assert_unsupported(
        "power/energy-ram/",
        "no event `energy-ram` here, only: energy-pkg",
    );
    bench.assert_unsupported("99:1", "type 99");
}

#[test]
fn a_level_is_not_counted_however_it_is_written() {
    let files = [
        ("format/event", "config:0-63"),
        ("events/tsc", "event=0x00"),
        ("events/cpu_thermal_margin", "event=0x07"),
        ("events/cpu_thermal_margin.snapshot", "1"),
    ];
    let bench = Bench::on(fake::skylake().pmu_files("msr", &files));
    for text in [
        "msr/cpu_thermal_margin/",
        "cpu_thermal_margin",
        "msr/event=7/",
        "12:7",
    ] {
        bench.assert_unsupported(text, "`cpu_thermal_margin` is a level");
    }
    assert_eq!(bench.codes("msr/tsc/"), [(12, 0)]);
}

#[test]
fn a_lone_arm_pmu_has_its_own_code_for_branches() {
    let own_code = |fake: FakeMachine| {
        let bench = Bench::on(fake);
        let generic = bench.only("branches");
        crate::event::by_own_type(&bench.0, generic.kind, generic.config)
            .map(|own| (own.kind, own.config))
    };
    let listed = [("events/br_retired", "event=0x0021")];
    assert_eq!(
        own_code(fake::neoverse_n1().pmu_files("armv8_pmuv3_0", &listed)),
        Some((8, 0x21))
    );
    assert_eq!(own_code(fake::neoverse_n1()), None);
}
