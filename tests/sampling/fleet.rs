//! `perfscope::pprof::encode`, held to what Pyroscope and Parca ask of a profile.
//!
//! The rules are those of Pyroscope's `validation.ValidateProfile` and Parca's
//! `normalizer.ValidatePprofProfile`, and of the parsers of both's queries.

use std::io::Read;
use std::time::{Duration, SystemTime};

use perfscope::scope;

use crate::support::*;
use crate::{require_sampling, tools};

/// A protocol buffer's fields, each with its number. Only integers and bytes occur.
struct Message(Vec<(u64, u64, Vec<u8>)>);

fn take_integer(bytes: &mut &[u8]) -> u64 {
    let length: usize = bytes.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1;
    let groups = bytes.split_off(..length).unwrap().iter().rev();
    groups.fold(0, |value, group| value << 7 | u64::from(group & 0x7f))
}

impl Message {
    fn parse(mut bytes: &[u8]) -> Message {
        let field = || {
            let key: u64 = (!bytes.is_empty()).then(|| take_integer(&mut bytes))?;
            let value: u64 = take_integer(&mut bytes);
            let length: usize = if key & 7 == 2 { value as usize } else { 0 };
            Some((key >> 3, value, bytes.split_off(..length).unwrap().to_vec()))
        };
        Message(std::iter::from_fn(field).collect())
    }

    fn bytes(&self, number: u64) -> impl Iterator<Item = &[u8]> {
        (self.0.iter().filter(move |it| it.0 == number)).map(|it| &*it.2)
    }

    fn messages(&self, number: u64) -> Vec<Message> {
        self.bytes(number).map(Message::parse).collect()
    }

    fn integer(&self, number: u64) -> u64 {
        self.0.iter().find(|it| it.0 == number).map_or(0, |it| it.1)
    }

    fn integers(&self, number: u64) -> Vec<u64> {
        let mut packed: &[u8] = self.bytes(number).next().unwrap_or_default();
        std::iter::from_fn(|| (!packed.is_empty()).then(|| take_integer(&mut packed))).collect()
    }
}

/// Gives the names of the sample types.
fn validate(compressed: &[u8]) -> Vec<String> {
    let mut bytes: Vec<u8> = Vec::new();
    flate2::read::GzDecoder::new(compressed)
        .read_to_end(&mut bytes)
        .unwrap();
    let profile = Message::parse(&bytes);
    let strings = Vec::from_iter(profile.bytes(6).map(|it| str::from_utf8(it).unwrap()));
    let text = |message: &Message, number: u64| strings[message.integer(number) as usize];
    assert_eq!(strings[0], "");

    let [types, samples, mappings, locations, functions] =
        [1, 2, 3, 4, 5].map(|it| profile.messages(it));
    for table in [&mappings, &locations, &functions] {
        assert!(
            table
                .iter()
                .map(|it| it.integer(1))
                .eq(1..=table.len() as u64)
        );
    }
    let is_in = |table: &[Message], id: u64| (1..=table.len() as u64).contains(&id);
    for location in &locations {
        assert!(is_in(&mappings, location.integer(2)));
        assert!(
            location
                .messages(4)
                .iter()
                .all(|line| is_in(&functions, line.integer(1)))
        );
    }
    assert!(functions.iter().all(|it| !text(it, 2).is_empty()));
    let is_plain = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    for sample in &samples {
        assert_eq!(sample.integers(2).len(), types.len());
        assert!(
            sample
                .integers(1)
                .into_iter()
                .all(|id| is_in(&locations, id))
        );
        assert!(
            sample
                .messages(3)
                .iter()
                .all(|label| is_plain(text(label, 1)))
        );
    }
    for value_type in types.iter().chain(&profile.messages(11)) {
        assert!(is_plain(text(value_type, 1)) && is_plain(text(value_type, 2)));
    }
    let now: Duration = SystemTime::UNIX_EPOCH.elapsed().unwrap();
    let [began, lasted] = [9, 10].map(|it| Duration::from_nanos(profile.integer(it)));
    assert!(!lasted.is_zero() && now.abs_diff(began + lasted) < Duration::from_secs(600));
    assert!(profile.integer(12) > 0 && !samples.is_empty());
    types.iter().map(|it| text(it, 1).to_owned()).collect()
}

#[inline(never)]
fn handle_request() {
    let _region = scope!("GET /a:b-c");
    touch_pages(100);
}

#[test]
fn a_service_encodes_named_profiles_that_fleets_and_go_accept() {
    require_sampling!();
    let child: Child = child().env("PERFSCOPE_SAMPLE", "page-faults:u");
    let ended: Ended = (child.env("PERFSCOPE_EVENTS", "page-faults,page-faults,page-faults:u"))
        .check(|_| {
            handle_request();
            let earlier = perfscope::snapshot();
            handle_request();
            let body: Vec<u8> =
                perfscope::pprof::encode(&perfscope::snapshot().since(&earlier).unwrap());
            let counted = ["page_faults", "page_faults_2", "page_faults_u"];
            let expected = [
                &["calls", "wall"][..],
                &counted,
                &["samples", "sampled_page_faults_u"],
            ];
            assert_eq!(validate(&body), expected.concat());
            std::fs::write("service.pb.gz", body).unwrap();
        });
    if let Some(go) = tools::find(&["go"]) {
        let file = ended.directory.path().join("service.pb.gz");
        let options = [
            "-top",
            "-cum",
            "-focus=Pages::touch",
            file.to_str().unwrap(),
        ];
        let top: String = crate::command::pprof(&go, &options);
        assert!(
            top.contains("accounting for 100,") && top.contains("fleet::handle_request"),
            "{top}"
        );
    }
}

#[test]
fn a_simulated_profile_has_no_wall_time() {
    let period = serde_json::json!({
        "started_us": SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64,
        "duration_ns": 1,
    });
    let saved = serde_json::json!({
        "format": 1,
        "aggregate": "global",
        "period": period,
        "events": [{"key": "instructions", "unit": "", "scale": 1.0, "user_only": true, "simulated": true}],
        "rows": [{
            "path": ["work"], "group": null, "calls": 1, "wall_ns": null,
            "counts": {"instructions": {"total": 5, "self": 5, "coverage": 1.0}},
        }],
    });
    let profile = perfscope::Profile::from_json(&saved.to_string()).unwrap();
    assert_eq!(
        validate(&perfscope::pprof::encode(&profile)),
        ["calls", "instructions"]
    );
}
