use super::*;

fn position(cpu: u32, core: u32, die: u32, socket: u32, node: u32) -> CpuPosition {
    CpuPosition {
        cpu,
        core: Some(core),
        die: Some(die),
        socket: Some(socket),
        node: Some(node),
    }
}

fn core_names(machine: &Machine) -> Vec<&str> {
    machine.core_pmus().iter().map(|pmu| &*pmu.name).collect()
}

#[test]
fn finds_the_core_pmus() {
    assert!(fake::no_pmu().machine().core_pmus().is_empty());
    assert_eq!(core_names(&fake::sapphire_rapids().machine()), ["cpu"]);
    assert_eq!(
        core_names(&fake::neoverse_n1().machine()),
        ["armv8_pmuv3_0"]
    );
    let hybrid = fake::alder_lake().machine();
    assert_eq!(core_names(&hybrid), ["cpu_core", "cpu_atom"]);
    assert_eq!(hybrid.core_pmus()[1].cpus, Some([4, 5, 6, 7].into()));
    assert!(fake::big_little().machine().is_hybrid());
}

#[test]
fn core_pmus_are_found_without_reading_the_rest() {
    let machine = fake::sapphire_rapids().machine();
    assert!(machine.pmu("cpu").is_some());
    assert!(machine.0.other_pmus.get().is_none());
    assert!(machine.0.topology.get().is_none());
    assert!(machine.0.cpuinfo.get().is_none());
}

#[test]
fn split_formats_fill_the_low_bits_first() {
    let machine = fake::zen4().machine();
    let event = machine.core_pmus()[0].formats()["event"];
    assert_eq!(event.spread(0x1a0), Some(0x1_0000_00a0));
    assert_eq!(event.spread(0x1000), None);
}

#[test]
fn a_family_name_covers_its_numbered_instances_only() {
    let machine = fake::sapphire_rapids()
        .pmu("uncore_cha_10", 50)
        .pmu("hisi_sccl3_ddrc1", 51)
        .pmu("ali_drw_21a00", 52)
        .machine();
    let named = |name| -> Vec<&str> {
        let pmus = machine.pmus().filter(|pmu| pmu.answers_to(name));
        pmus.map(|pmu| &*pmu.name).collect()
    };
    assert_eq!(named("uncore_imc"), ["uncore_imc_0", "uncore_imc_1"]);
    assert_eq!(named("IMC"), named("uncore_imc"));
    assert_eq!(named("uncore_cha_1"), ["uncore_cha_1"]);
    assert_eq!(named("hisi_sccl,ddrc"), ["hisi_sccl3_ddrc1"]);
    assert_eq!(named("ali_drw"), ["ali_drw_21a00"]);
    assert!(named("uncore").is_empty() && named("").is_empty());
}

#[test]
fn cpu_ids_are_spelled_as_perf_spells_them() {
    let id = |machine: Machine| machine.cpu_id().unwrap().to_string();
    assert_eq!(id(fake::zen4().machine()), "AuthenticAMD-25-11-1");
    assert_eq!(id(fake::skylake().machine()), "GenuineIntel-6-5E-1");
    assert_eq!(id(fake::neoverse_n1().machine()), "0x00000000414fd0c1");
    let overridden = |text| fake::zen4().machine_with_cpu_id(Some(text));
    assert_eq!(id(overridden(" GenuineIntel-6-8f ")), "GenuineIntel-6-8F");
    assert_eq!(id(overridden("skylake")), "AuthenticAMD-25-11-1");
}

#[test]
fn each_big_little_pmu_has_its_own_id() {
    let machine = fake::big_little().machine();
    let ids: Vec<_> = machine
        .pmus()
        .take(2)
        .map(|pmu| machine.cpu_id_of(pmu))
        .collect();
    let arm = |midr| Some(CpuId::Arm { midr });
    assert_eq!(ids, [arm(0x412f_d050), arm(0x414f_d0b0)]);
}

#[test]
fn patterns_are_full_regular_expressions_of_bounded_size() {
    let id: CpuId = "GenuineIntel-6-5E-3".parse().unwrap();
    for (pattern, expected) in [
        (r"GenuineIntel\b-6-\b5E", true),
        (r"Genuine\bIntel-6-5E", false),
        ("GenuineIntel-6-(?<model>4E|5E)", true),
        ("GenuineIntel-6-(?P<model>4E|55)", false),
    ] {
        assert_eq!(id.try_match(pattern), Ok(expected), "{pattern}");
    }

    let deep: String = "(".repeat(10_000) + &")".repeat(10_000);
    for pattern in ["(", "[5-", "5E{2,1}", "((.{100}){100}){100}", &deep] {
        let error: String = id.try_match(pattern).unwrap_err();
        assert!(error.contains("is not a regular expression"), "{error}");
        assert!(!id.matches(pattern));
    }
}

#[test]
fn patterns_match_whole_ids() {
    let zen1 = "AuthenticAMD-23-([12][0-9A-F]|[0-9A-F])";
    for (id, pattern, expected) in [
        ("GenuineIntel-6-55-4", "GenuineIntel-6-55-[01234]", true),
        ("GenuineIntel-6-55-7", "GenuineIntel-6-55-[01234]", false),
        ("GenuineIntel-6-5E-3", "GenuineIntel-6-(4E|5E)", true),
        ("GenuineIntel-6-5E-3", "GenuineIntel-6-5", false),
        ("GenuineIntel-6-5E-3", r"(?i)genuineintel-\d-5e", true),
        ("GenuineIntel-6-5E-3", "GenuineIntel-6-(", false),
        ("AuthenticAMD-23-18-1", zen1, true),
        ("AuthenticAMD-23-31-0", zen1, false),
        (
            "AuthenticAMD-25-A0-2",
            "AuthenticAMD-25-[[:xdigit:]]+",
            true,
        ),
        ("0x410fd493", "0x00000000410fd493", true),
        ("0x411fd490", "0x410fd493", true),
        ("0x410fd492", "0x410fd493", false),
        ("0x410fd4f3", "0x410fd493", false),
    ] {
        let id: CpuId = id.parse().unwrap();
        assert_eq!(id.matches(pattern), expected, "{id} against {pattern}");
    }
}

#[test]
fn facts_behind_the_literals() {
    let server = fake::sapphire_rapids().machine();
    assert_eq!(server.num_cpus(), Some(8));
    assert_eq!(server.num_cores(), Some(4));
    assert_eq!(server.num_dies(), Some(2));
    assert_eq!(server.num_packages(), Some(2));
    assert_eq!(server.tsc_frequency(), Some(2.1e9));
    assert_eq!(server.paranoid(), Some(2));
    assert!(server.smt_on() && !server.has_pmem() && !server.nmi_watchdog());
    assert_eq!(fake::zen4().machine().tsc_frequency(), None);
    assert_eq!(fake::arm(0x410f_d490, 5).machine().slots(), Some(5));
    let n1 = fake::neoverse_n1().machine();
    assert_eq!(n1.slots(), None);
    assert_eq!(n1.cpu_model().unwrap(), "Arm Neoverse N1 r4p1");
}

#[test]
fn smt_falls_back_on_the_topology() {
    let smt = format!("{CPU_DIR}/smt");
    assert!(fake::skylake().without(&smt).machine().smt_on());
    assert!(!fake::no_pmu().without(&smt).machine().smt_on());
}

#[test]
fn without_sysfs_nothing_is_invented() {
    let machine = fake::FakeMachine::empty().without("sys").machine();
    assert_eq!(machine.pmus().count(), 0);
    assert_eq!(machine.cpu_id(), None);
    assert_eq!((machine.num_cpus(), machine.num_cores()), (None, None));
    assert_eq!(machine.topology(), &Topology::default());
}

#[test]
fn core_ids_repeat_across_sockets() {
    let machine = fake::sapphire_rapids()
        .file(&format!("{CPU_DIR}/cpu7/topology/die_id"), "1")
        .machine();
    let topology = machine.topology();
    assert_eq!(topology.place(2), Some(&position(2, 1, 0, 0, 0)));
    assert_eq!(topology.place(7), Some(&position(7, 1, 1, 1, 1)));
}

#[test]
fn missing_dies_and_nodes_are_number_zero() {
    let machine = fake::no_pmu()
        .without("sys/devices/system/node")
        .file(&format!("{CPU_DIR}/cpu1/topology/die_id"), "-1")
        .machine();
    let expected = [position(0, 0, 0, 0, 0), position(1, 1, 0, 0, 0)];
    assert_eq!(machine.topology().cpus, expected);
}

#[test]
fn hotplug_loses_no_cpu() {
    let online = format!("{CPU_DIR}/online");
    let before = fake::sapphire_rapids().file(&online, "0-1,6");
    let mut topology = before.machine().topology().clone();
    assert_eq!(topology.place(2), None);
    assert_eq!(topology.place(6), Some(&position(6, 1, 0, 1, 1)));

    // CPU 1 is offline, 4 has come online, and 6 goes while it is being read.
    let after = before
        .file(&online, "0,4,6")
        .without(&format!("{CPU_DIR}/cpu6/topology"))
        .machine();
    assert_eq!(after.topology().place(6).unwrap().die, None);
    assert_eq!(after.num_cpus(), Some(8));
    topology.absorb(after.topology().clone());
    let expected = [
        position(0, 0, 0, 0, 0),
        position(1, 0, 0, 0, 0),
        position(4, 0, 0, 1, 1),
        position(6, 1, 0, 1, 1),
    ];
    assert_eq!(topology.cpus, expected);
}

#[test]
fn cpu_lists() {
    assert_eq!(parse_cpu_list("8,0-2"), Some([0, 1, 2, 8].into()));
    assert_eq!(parse_cpu_list(""), Some([].into()));
    for bad in ["3-1", "x", "0-4294967295"] {
        assert_eq!(parse_cpu_list(bad), None, "{bad}");
    }
}
