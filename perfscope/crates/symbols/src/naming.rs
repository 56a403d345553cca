//! Gives a profile's addresses their names, and says which have none and why.

use std::path::PathBuf;

use perfscope_profile::error::Error;
use perfscope_profile::profile::Profile;
use perfscope_profile::profile::samples::{CodeLocation, Module, Samples, SourceInfo};

use super::binary::{Binary, separate_debug_file};
use super::chains::{self, ReturnAddress, UnwindTables};
use super::symbols::Symbols;

/// A stripped library is mentioned if this share of the samples lacks a name because of it.
const NOTABLE_SHARE: f64 = 0.01;

/// Turns the profile's sampled addresses into functions, files and lines.
pub fn name(profile: &mut Profile) {
    look_up(profile, &[]);
}

/// [`name`], with further files in which to look.
pub fn name_with(profile: &mut Profile, paths: &[PathBuf]) -> Result<(), Error> {
    let modules: Vec<&Module> = profile.sample_sets().flat_map(|it| &it.modules).collect();
    let read = |path: &PathBuf| {
        let refusal = |cause: &str| Error::new(format!("--symbols: {}: {cause}", path.display()));
        let file: Binary = Binary::read(path).map_err(|cause| refusal(&cause.to_string()))?;
        match &file.build_id {
            _ if modules.iter().any(|module| file.is(module)) => Ok(file),
            Some(id) => Err(refusal(&format!("no sampled file had its build id, {id}"))),
            None => Err(refusal("it has no build id by which to know it")),
        }
    };
    let given: Vec<Binary> = paths.iter().map(read).collect::<Result<_, _>>()?;
    look_up(profile, &given);
    Ok(())
}

/// [`name`], with the files that ran, which may have been deleted since.
pub fn name_with_open_files(profile: &mut Profile, paths: &[PathBuf]) {
    look_up(
        profile,
        &Vec::from_iter(paths.iter().flat_map(|path| Binary::read(path))),
    );
}

fn look_up(profile: &mut Profile, given: &[Binary]) {
    let mut warnings: Vec<String> = std::mem::take(&mut profile.warnings);
    (profile.sample_sets_mut()).for_each(|samples| look_up_set(samples, given, &mut warnings));
    profile.warnings = warnings;
}

fn look_up_set(samples: &mut Samples, given: &[Binary], warnings: &mut Vec<String>) {
    // `None` for a location whose file has not been read.
    let mut returns: Vec<Option<ReturnAddress>> = vec![None; samples.locations.len()];
    let mut problems: Vec<(Module, Option<String>)> = Vec::new();
    let is_unfinished: Vec<bool> = unfinished_modules(samples);
    for (index, module) in samples.modules.iter().enumerate() {
        if is_unfinished[index] || given.iter().any(|file| file.is(module)) {
            let locations = (samples.locations.iter_mut().zip(&mut returns))
                .filter(|(location, _)| location.module as usize == index);
            problems.push((module.clone(), read_module(module, given, locations).err()));
        }
    }
    for stack in &mut samples.stacks {
        // If the sampled address's file was not read, the chain stays unchecked for a later
        // report.
        let is_ready: bool =
            (stack.locations.first()).is_none_or(|&it| returns[it as usize].is_some());
        if let Some(callers) = stack.unchecked.take_if(|_| is_ready) {
            let return_of = |location: u32| returns[location as usize].unwrap_or_default();
            stack.locations = chains::real_part(&stack.locations, callers, return_of);
            // Such a chain always counts as cut: frame pointers never reach the start of
            // the thread.
            stack.is_cut = !stack.locations.is_empty();
        }
    }
    samples.is_looked_up = true;
    *samples = samples.tidied();

    let lead = |module: &Module| format!("samples in {} are shown as addresses: ", module.path);
    for (module, _) in &problems {
        warnings.retain(|it| !it.starts_with(&lead(module)));
    }
    for (module, problem) in problems {
        let cause: Option<String> = explain_addresses(samples, &module, problem);
        warnings.extend(cause.map(|it| lead(&module) + &it));
    }
}

/// For each module, whether it has an address to name or a chain to check.
fn unfinished_modules(samples: &Samples) -> Vec<bool> {
    let mut is_unfinished: Vec<bool> = vec![false; samples.modules.len()];
    for stack in &samples.stacks {
        for &index in (stack.locations.iter()).chain(stack.unchecked.iter().flatten().flatten()) {
            let location: &CodeLocation = &samples.locations[index as usize];
            is_unfinished[location.module as usize] |=
                stack.unchecked.is_some() || location.source.is_none();
        }
    }
    is_unfinished
}

fn read_module<'a>(
    module: &Module,
    given: &[Binary],
    locations: impl Iterator<Item = (&'a mut CodeLocation, &'a mut Option<ReturnAddress>)>,
) -> Result<(), String> {
    if module.path == Module::VDSO {
        for (location, returns) in locations {
            (location.source, *returns) =
                (Some(SourceInfo::default()), Some(ReturnAddress::Unknown));
        }
        return Ok(());
    }
    let own: Result<Binary, String> = Binary::of(module);
    let mut files: Vec<&Binary> = given.iter().filter(|file| file.is(module)).collect();
    files.extend(&own);
    let separate: Option<Binary> = (!files.iter().any(|file| file.has(".debug_info")))
        .then(|| separate_debug_file(module, own.as_ref().ok()))
        .flatten();
    files.extend(&separate);
    if let (Err(cause), []) = (&own, &files[..]) {
        return Err(cause.clone());
    }
    let mut symbols: Symbols = Symbols::read(&files);
    let with_tables = files.iter().find(|file| file.has(".eh_frame"));
    let tables: Option<UnwindTables> = with_tables.and_then(|file| UnwindTables::read(file));
    for (location, returns) in locations {
        let frames = symbols.frames_at(location.address);
        let for_start = tables.as_ref().filter(|_| frames.is_empty());
        let function_start: Option<u64> =
            for_start.and_then(|it| it.function_start(location.address));
        if (location.source.as_ref()).is_none_or(|known| known.frames.len() <= frames.len()) {
            location.source = Some(SourceInfo {
                frames,
                function_start,
            });
        }
        *returns = tables.as_ref().map(|it| it.return_at(location.address));
    }
    Ok(())
}

/// Why some of the module's samples have no name, if that is worth saying.
fn explain_addresses(
    samples: &Samples,
    module: &Module,
    problem: Option<String>,
) -> Option<String> {
    let is_nameless = |&index: &u32| {
        let location: &CodeLocation = &samples.locations[index as usize];
        (location.source.as_ref()).is_none_or(|source| source.frames.is_empty())
            && samples.modules[location.module as usize] == *module
    };
    let (mut nameless, mut whole, mut is_shown): (f64, f64, bool) = (0.0, 0.0, false);
    for stack in &samples.stacks {
        whole += stack.amount.count as f64;
        if stack.locations.first().is_some_and(is_nameless) {
            nameless += stack.amount.count as f64;
        }
        is_shown |= stack.real_locations().iter().any(is_nameless);
    }
    let remedy: &str = "`perfscope report --symbols FILE`";
    match problem {
        _ if !is_shown || module.path == Module::VDSO => None,
        Some(problem) => Some(format!("{problem}; give the file that ran to {remedy}")),
        None => (nameless >= NOTABLE_SHARE * whole).then(|| {
            format!(
                "it has no symbols for them; install its debug package, do not strip it, or give \
                 an unstripped copy to {remedy}"
            )
        }),
    }
}
