//! Commas and braces.

use super::*;

/// The list in short: groups in braces, weak ones with `W`, and `!` before what failed.
fn outline(text: &str) -> String {
    let bench = Bench::on(with_tracepoints(fake::skylake()));
    let show = |group: &EventGroup| {
        let mark = |(name, event): &(String, Result<_, _>)| match event {
            Ok(_) => name.clone(),
            Err(_) => format!("!{name}"),
        };
        let members = group
            .members
            .iter()
            .map(mark)
            .collect::<Vec<_>>()
            .join(" | ");
        match (group.braced, group.weak) {
            (true, true) => format!("{{{members}}}W"),
            (true, false) => format!("{{{members}}}"),
            (false, _) => members,
        }
    };
    bench
        .lookup()
        .list(text)
        .iter()
        .map(show)
        .collect::<Vec<_>>()
        .join(" | ")
}

#[test]
fn splits_as_people_type() {
    for (text, expected) in [
        ("", ""),
        (" cycles ,\n cs,, ", "cycles | cs"),
        (
            "{ cycles , instructions } :W , cs",
            "{cycles | instructions}W | cs",
        ),
        ("mine{cycles,cs},{faults}", "{cycles | cs} | {faults}"),
        (
            "cpu/event=1, umask=2/u,msr/tsc/",
            "cpu/event=1, umask=2/u | msr/tsc/",
        ),
        ("{cpu/event=1,name=one/,cs}", "{one | cs}"),
        ("cycles/name='a,b/c'/,cs", "a,b/c | cs"),
        (
            "mem:0x10/8:w,mem:0x20/4,cs",
            "mem:0x10/8:w | mem:0x20/4 | cs",
        ),
        (
            "sched:sched_*:k,cs",
            "sched:sched_switch:k | sched:sched_wakeup:k | cs",
        ),
        ("{*:[kx]malloc,cs}", "{kmem:kmalloc | cs}"),
    ] {
        assert_eq!(outline(text), expected);
    }
}

#[test]
fn a_bad_part_spoils_only_itself() {
    for (text, expected) in [
        ("cs,cylces,faults", "cs | !cylces | faults"),
        ("{cs,cylces},faults", "{cs | !cylces} | faults"),
        ("cpu/event=1,cs", "!cpu/event=1 | cs"),
        ("cpu/event=1,cs,msr/tsc/", "!cpu/event=1 | cs | msr/tsc/"),
        ("{cycles,cs", "!{ | cycles | cs"),
        ("cycles},cs", "!cycles} | cs"),
        ("{cycles,{faults}},cs", "!{cycles,{faults}} | cs"),
        ("{},cs", "!{} | cs"),
        ("{cycles}:p,cs", "!{cycles}:p | cs"),
        ("{cycles}u,cs", "!{cycles}u | cs"),
        ("{cycles,instructions:D}", "{cycles | !instructions:D}"),
        ("net:*,cs", "!net:* | cs"),
        ("power/energy-ram,name=ram/,cs", "!ram | cs"),
    ] {
        assert_eq!(outline(text), expected);
    }
}

#[test]
fn a_groups_letters_add_to_its_members() {
    let groups = Bench::on(fake::skylake())
        .lookup()
        .list("{cycles:k,instructions}:uD");
    let flags = |(_, event): &(String, Result<Event, _>)| {
        let it = &event.as_ref().unwrap().encodings[0];
        [it.exclude_user, it.exclude_kernel, it.pinned]
    };
    let flags: Vec<_> = groups[0].members.iter().map(flags).collect();
    assert_eq!(flags, [[false, false, true], [false, true, false]]);
}

#[test]
fn lists_have_limits() {
    let bench = Bench::on(fake::no_pmu());
    let last_error = |groups: &[EventGroup]| {
        let (name, event) = &groups.last().unwrap().members[0];
        assert!(name.len() < 100);
        event.as_ref().unwrap_err().to_string()
    };
    let groups = bench.lookup().list(&"cs,".repeat(1000));
    assert_eq!(groups.len(), 256 + 1);
    assert!(last_error(&groups).contains("limit of 256 events"));

    let groups = bench.lookup().list(&format!("{{{}}}", "cs,".repeat(1000)));
    assert!(last_error(&groups).contains("limit of 256 events"));

    let groups = bench.lookup().list(&"{".repeat(1 << 20));
    assert!(last_error(&groups).contains("at most 65536 bytes"));
}
