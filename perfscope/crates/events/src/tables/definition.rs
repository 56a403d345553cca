//! From an event's JSON fields to the terms of its PMU.

use serde_json::Value;

use super::file::{TableEntry, TableFile};
use crate::event::{EventError, VendorEvent};
use crate::machine::{Alias, parse_number};
use crate::metric::split_scale;

/// Fields that select an event in place of `EventCode`. Here 0 is a value like any other.
const SELECTORS: [(&str, &str); 4] = [
    ("ConfigCode", "config"),
    ("EventidCode", "eventid"),
    ("LegacyConfigCode", "legacy-hardware-config"),
    ("LegacyCacheCode", "legacy-cache-config"),
];

/// Fields that are left out when 0, so that a PMU need not have their terms.
const QUALIFIERS: [(&str, &str); 13] = [
    ("UMask", "umask"),
    ("EdgeDetect", "edge"),
    ("AnyThread", "any"),
    ("Invert", "inv"),
    ("CounterMask", "cmask"),
    ("PortMask", "ch_mask"),
    ("FCMask", "fc_mask"),
    ("NodeType", "type"),
    ("RdWrMask", "rdwrmask"),
    ("EnAllCores", "enallcores"),
    ("EnAllSlices", "enallslices"),
    ("SliceId", "sliceid"),
    ("ThreadMask", "threadmask"),
];

/// Intel's tables give these fixed-counter events codes that the kernel does not take.
const FIXED_EVENTS: [(&str, &str); 6] = [
    ("inst_retired.any", "event=0xc0"),
    ("inst_retired.any_p", "event=0xc0"),
    ("cpu_clk_unhalted.thread", "event=0x3c"),
    ("cpu_clk_unhalted.core", "event=0x3c"),
    ("cpu_clk_unhalted.thread_any", "event=0x3c,any=1"),
    ("cpu_clk_unhalted.ref", "event=0,umask=3"),
];

/// Units whose PMU is not their own name in lower case, with or without `uncore_`.
const RENAMED_UNITS: [(&str, &str); 12] = [
    ("L3PMC", "amd_l3"),
    ("DFPMC", "amd_df"),
    ("UMCPMC", "amd_umc"),
    ("CBO", "uncore_cbox"),
    ("SBO", "uncore_sbox"),
    ("QPI LL", "uncore_qpi"),
    ("UPI LL", "uncore_upi"),
    ("iMPH-U", "uncore_arb"),
    ("CPU-M-CF", "cpum_cf"),
    ("CPU-M-SF", "cpum_sf"),
    ("PAI-CRYPTO", "pai_crypto"),
    ("PAI-EXT", "pai_ext"),
];

pub(super) fn is_encoding_field(key: &str) -> bool {
    matches!(
        key,
        "EventCode" | "ExtSel" | "MSRIndex" | "MSRValue" | "Filter"
    ) || SELECTORS
        .iter()
        .chain(&QUALIFIERS)
        .any(|(field, _)| *field == key)
}

pub(super) fn define(file: &TableFile, entry: &TableEntry) -> VendorEvent {
    let alias = alias(entry).map_err(|cause| format!("{}: {cause}", file.locate(entry)));
    VendorEvent {
        pmu: pmu_name(file, entry),
        alias: alias.map_err(EventError::invalid),
    }
}

fn pmu_name(file: &TableFile, entry: &TableEntry) -> String {
    let Some(unit) = entry.text("Unit") else {
        return file.pmu.as_deref().unwrap_or("default_core").to_owned();
    };
    let renamed = RENAMED_UNITS
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(unit));
    renamed.map_or(unit, |(_, pmu)| pmu).to_lowercase()
}

fn alias(entry: &TableEntry) -> Result<Alias, String> {
    let (scale, unit) = match entry.text("ScaleUnit") {
        Some(text) => split_scale(text).ok_or(format!("ScaleUnit `{text}` has no number"))?,
        None => (1.0, ""),
    };
    Ok(Alias {
        terms: terms(entry)?,
        scale,
        unit: unit.to_owned(),
    })
}

fn terms(entry: &TableEntry) -> Result<String, String> {
    // What `perf list` prints is already `pmu/terms/`.
    if let Some(encoding) = entry.text("Encoding") {
        let terms = encoding.split('/').nth(1).filter(|terms| !terms.is_empty());
        let terms = terms.ok_or(format!("`{encoding}` is not an encoding"))?;
        // Some versions print an `MSRValue` of 0 as Python does.
        return Ok(terms.replace("=None", "=0"));
    }
    let name = entry.text("EventName").unwrap_or_default();
    if let Some((_, terms)) = FIXED_EVENTS
        .iter()
        .find(|fixed| fixed.0.eq_ignore_ascii_case(name))
    {
        return Ok(terms.to_string());
    }
    let mut values = Vec::new();
    for (field, term) in SELECTORS {
        values.extend(number(entry, field)?.map(|value| (term, value)));
    }
    let nonzero = |field| Ok::<_, String>(number(entry, field)?.filter(|&value| value != 0));
    if values.is_empty() {
        let high_bits = nonzero("ExtSel")?.unwrap_or(0).saturating_mul(0x100);
        let event = nonzero("EventCode")?.unwrap_or(0) | high_bits;
        values.extend((event != 0).then_some(("event", event)));
    }
    for (field, term) in QUALIFIERS {
        values.extend(nonzero(field)?.map(|value| (term, value)));
    }
    if let (Some(index), Some(value)) = (nonzero("MSRIndex")?, nonzero("MSRValue")?) {
        values.push((extra_register(index)?, value));
    }
    let mut terms: Vec<String> = values
        .iter()
        .map(|(term, value)| format!("{term}={value:#x}"))
        .collect();
    // Intel's unconverted files also use `Filter` for remarks, such as "na".
    terms.extend(
        entry
            .text("Filter")
            .filter(|text| text.contains('='))
            .map(str::to_owned),
    );
    Ok(terms.join(","))
}

fn extra_register(index: u64) -> Result<&'static str, String> {
    match index {
        0x1a6 | 0x1a7 | 0x3e0..=0x3e3 => Ok("offcore_rsp"),
        0x3f6 => Ok("ldlat"),
        0x3f7 => Ok("frontend"),
        _ => Err(format!("unknown MSRIndex {index:#x}")),
    }
}

/// A numeric field. Where a list offers alternatives, the kernel wants the first.
fn number(entry: &TableEntry, field: &str) -> Result<Option<u64>, String> {
    let text: String = match entry.fields.get(field) {
        None | Some(Value::Null) => return Ok(None),
        Some(Value::String(text)) if text.trim().is_empty() => return Ok(None),
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
    };
    let first = text.split(',').next().and_then(parse_number);
    first
        .map(Some)
        .ok_or_else(|| format!("{field} `{text}` is not a number"))
}
