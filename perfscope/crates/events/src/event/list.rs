//! A whole event list: commas, braces, and the modifiers of groups.
//!
//! A mistake spoils only the event or the group that holds it.

use super::lookup::Lookup;
use super::modifiers::Modifiers;
use super::syntax::{self, EventForm, Spec};
use super::{Event, EventError, EventGroup, tracepoint};

const LONGEST_LIST: usize = 64 << 10;

/// Each event takes a descriptor on every thread.
const MOST_EVENTS: usize = 256;

/// How much of an overlong text a message repeats.
const QUOTED_CHARS: usize = 60;

type ListMember = (String, Result<Event, EventError>);

impl Lookup<'_> {
    /// Resolves exactly one event.
    pub fn event(&self, text: &str) -> Result<Event, EventError> {
        let text = text.trim();
        let resolve = || {
            let spec = syntax::parse(text)?;
            refuse_weak(&spec)?;
            self.resolve(text, &spec)
        };
        resolve().map_err(|error| failure(text, error).1)
    }

    pub fn list(&self, text: &str) -> Vec<EventGroup> {
        if text.len() > LONGEST_LIST {
            let message = format!("an event list has at most {LONGEST_LIST} bytes");
            return vec![refused(text, &message)];
        }
        let mut groups = Vec::new();
        let mut room = MOST_EVENTS;
        let mut rest = skip_commas(text);
        while !rest.is_empty() {
            let (item, after) = split_item(rest);
            let new = self.item(item, room);
            let size = new.iter().map(|group| group.members.len()).sum();
            let Some(left) = room.checked_sub(size) else {
                let message = format!("this is past the limit of {MOST_EVENTS} events");
                groups.push(refused(rest, &message));
                break;
            };
            groups.extend(new);
            (room, rest) = (left, skip_commas(after));
        }
        groups
    }

    /// Stops soon after `room` events, since the caller then refuses them all.
    fn item(&self, item: ListItem, room: usize) -> Vec<EventGroup> {
        match item {
            ListItem::Event(text) => self.members(text, None).into_iter().map(alone).collect(),
            ListItem::Broken { text, cause } => vec![refused(text, cause)],
            ListItem::Group { text, inside, tail } => {
                let group = self.group(inside, tail, room);
                vec![group.unwrap_or_else(|error| alone(failed_member(text, error)))]
            }
        }
    }

    fn group(&self, inside: &str, tail: &str, room: usize) -> Result<EventGroup, EventError> {
        if !tail.is_empty() && !tail.starts_with(':') {
            let message = "after `}` comes a comma, or `:` and modifiers";
            return Err(EventError::invalid(message.to_owned()));
        }
        let shared = Modifiers::parse(tail)?;
        let mut group = EventGroup {
            members: Vec::new(),
            braced: true,
            weak: shared.is_weak(),
        };
        let mut rest = skip_commas(inside);
        while !rest.is_empty() && group.members.len() <= room {
            let (text, after) = split_event(rest);
            group.weak |= syntax::parse(text).is_ok_and(|spec| spec.modifiers.is_weak());
            let place = (&shared, group.members.is_empty());
            group.members.extend(self.members(text, Some(place)));
            rest = skip_commas(after);
        }
        if group.members.is_empty() {
            return Err(EventError::invalid("the group is empty".to_owned()));
        }
        Ok(group)
    }

    /// One event, or as many as a tracepoint pattern matches. `group` holds the enclosing group's
    /// modifiers, and whether this text comes first in it.
    fn members(&self, text: &str, group: Option<(&Modifiers, bool)>) -> Vec<ListMember> {
        let member = |text: &str, is_first: bool| {
            let mut spec = syntax::parse(text)?;
            match group {
                None => refuse_weak(&spec)?,
                Some((shared, leads)) => join_group(&mut spec, shared, leads && is_first)?,
            }
            self.resolve(text, &spec)
        };
        let texts = match self.expand(text) {
            Ok(texts) => texts,
            Err(error) => return vec![failed_member(text, error)],
        };
        let resolve = |(index, text): (usize, &String)| match member(text, index == 0) {
            Ok(event) => (event.name.clone(), Ok(event)),
            Err(error) => failed_member(text, error),
        };
        texts.iter().enumerate().map(resolve).collect()
    }

    /// Replaces a tracepoint pattern by each name that it matches.
    fn expand(&self, text: &str) -> Result<Vec<String>, EventError> {
        let EventForm::Tracepoint { subsystem, event } = syntax::parse(text)?.target else {
            return Ok(vec![text.to_owned()]);
        };
        if !syntax::is_glob(subsystem) && !syntax::is_glob(event) {
            return Ok(vec![text.to_owned()]);
        }
        let names = tracepoint::matching(self.machine, subsystem, event)?;
        if names.len() > MOST_EVENTS {
            return Err(EventError::invalid(format!(
                "it matches {} tracepoints, and the limit is {MOST_EVENTS} events",
                names.len()
            )));
        }
        let after_subsystem = text.split_once(':').map_or("", |(_, rest)| rest);
        let suffix = after_subsystem
            .trim_start()
            .strip_prefix(event)
            .unwrap_or_default();
        Ok(names.into_iter().map(|name| name + suffix).collect())
    }
}

fn refuse_weak(spec: &Spec) -> Result<(), EventError> {
    if spec.modifiers.is_weak() {
        let message = "the modifier `W` is for groups, as in `{cycles,instructions}:W`";
        return Err(EventError::invalid(message.to_owned()));
    }
    Ok(())
}

fn join_group(spec: &mut Spec, shared: &Modifiers, is_leader: bool) -> Result<(), EventError> {
    if spec.modifiers.needs_leader() && !is_leader {
        let message = "the modifiers `D` and `e` go on the group, or on its first event";
        return Err(EventError::invalid(message.to_owned()));
    }
    spec.modifiers = spec.modifiers.within(shared, is_leader);
    Ok(())
}

enum ListItem<'a> {
    Event(&'a str),
    Group {
        text: &'a str,
        inside: &'a str,
        tail: &'a str,
    },
    Broken {
        text: &'a str,
        cause: &'static str,
    },
}

/// The first item of a list, and the rest.
fn split_item(list: &str) -> (ListItem<'_>, &str) {
    // perf lets a label stand before the brace, and does nothing with it when counting.
    let unlabelled = list.trim_start_matches(|c: char| c.is_alphanumeric() || "_-. ".contains(c));
    let Some(opened) = unlabelled.strip_prefix('{') else {
        let (event, rest) = split_event(list);
        return (ListItem::Event(event), rest);
    };
    let before = |rest: &str| list.strip_suffix(rest).unwrap_or(list).trim();
    let mut depth = 1;
    let closed = opened.split_once(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    });
    let Some((inside, after)) = closed else {
        let cause = "the closing `}` is missing, so what follows is not grouped";
        let text = before(opened);
        return (ListItem::Broken { text, cause }, opened);
    };
    let (tail, rest) = split_at_comma(after, 0);
    let text = before(rest);
    if inside.contains('{') {
        let cause = "groups do not nest";
        return (ListItem::Broken { text, cause }, rest);
    }
    (ListItem::Group { text, inside, tail }, rest)
}

/// The first event of a list, and the rest. Commas between slashes belong to the event.
fn split_event(list: &str) -> (&str, &str) {
    let (first, _) = split_at_comma(list, 0);
    let terms_end = syntax::opening_slash(first).and_then(|(head, _)| {
        let mut quoted = false;
        let (_, after) = list.get(head.len() + 1..)?.split_once(|c| {
            quoted ^= c == '\'';
            c == '/' && !quoted
        })?;
        // In `cpu/event=1,msr/tsc/` the second slash opens another event's terms.
        let (tail, _) = split_at_comma(after, 0);
        let spans_commas = list.len() - after.len() > first.len();
        let is_closing = !spans_commas || !tail.contains(['/', '=']);
        is_closing.then_some(list.len() - after.len())
    });
    split_at_comma(list, terms_end.unwrap_or(0))
}

/// Splits before the first comma at or after `from`.
fn split_at_comma(text: &str, from: usize) -> (&str, &str) {
    let comma = text.get(from..).and_then(|rest| rest.find(','));
    let halves = comma.and_then(|comma| text.split_at_checked(from + comma));
    let (first, rest) = halves.unwrap_or((text, ""));
    (first.trim(), rest)
}

fn skip_commas(text: &str) -> &str {
    text.trim_start_matches(|c: char| c == ',' || c.is_whitespace())
}

fn alone(member: ListMember) -> EventGroup {
    EventGroup {
        members: vec![member],
        braced: false,
        weak: false,
    }
}

fn refused(text: &str, cause: &str) -> EventGroup {
    alone(failed_member(text, EventError::invalid(cause.to_owned())))
}

fn failed_member(text: &str, error: EventError) -> ListMember {
    let (name, error) = failure(text, error);
    (name, Err(error))
}

/// The name to report a failed event under, and its error. A mistake's message is shown on its
/// own, so it quotes the text.
fn failure(text: &str, error: EventError) -> (String, EventError) {
    let quoted = match text.len() > syntax::LONGEST_EVENT {
        true => text
            .chars()
            .take(QUOTED_CHARS)
            .chain("...".chars())
            .collect(),
        false => text.to_owned(),
    };
    let error = match error {
        EventError::Invalid(mut bad) if bad.name.as_ref() != Some(&quoted) => {
            bad.message = format!("`{quoted}`: {}", bad.message);
            EventError::Invalid(bad)
        }
        error => error,
    };
    let given_name = syntax::parse(text).ok().and_then(|spec| spec.name);
    (given_name.map_or(quoted, str::to_owned), error)
}
