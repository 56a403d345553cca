//! The labels that identify a row's series.

use perfscope_profile::profile::{EventInfo, Row};
use perfscope_profile::report::text::printable;

pub(super) type Labels = Vec<(&'static str, String)>;

pub(super) fn of_row(row: &Row) -> Labels {
    let names: Vec<String> = row.path.iter().map(|name| value(name)).collect();
    let mut labels = vec![
        ("region", value(row.name())),
        ("path", names.join(" > ")),
        ("scope", row.scope.name().to_owned()),
    ];
    labels.extend(row.place.label().map(|group| ("group", value(&group))));
    labels
}

pub(super) fn with_event(row_labels: &Labels, event: &EventInfo) -> Labels {
    let mut labels = row_labels.clone();
    labels.push(("event", value(&event.key)));
    match event.unit.as_str() {
        "" => {}
        "ns" => labels.push(("unit", "seconds".to_owned())),
        unit => labels.push(("unit", value(&unit.to_lowercase()))),
    }
    // Machines with different privileges count different things under one name.
    labels.push(("user_only", event.user_only.to_string()));
    labels
}

/// Printable, and different for different texts even once they are joined into a path: Prometheus
/// would drop one of two series with the same labels.
pub(super) fn value(text: &str) -> String {
    let text = text.replace('\\', r"\\");
    let words = text.split(' ').map(|word| {
        if word == ">" {
            r"\u{3e}".into()
        } else {
            printable(word)
        }
    });
    words.collect::<Vec<_>>().join(" ")
}
