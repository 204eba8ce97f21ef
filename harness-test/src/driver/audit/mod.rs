//! Drives every path through a tool's gate, and finds faults with no assertion written.
//!
//! `paths` issue commands, each variant in a fresh worker, and leave a `Walk`. All that follows
//! is a pure function of the walks: `effects` learns what a yes changes, `checks` look for
//! faults, and `report` sums up.

mod allowances;
mod answers;
mod baseline;
mod blocking_worker;
mod checks;
mod deviation;
mod discover;
mod effects;
mod evidence;
mod facts;
mod paths;
mod pattern;
mod plan;
mod report;
mod report_text;
mod state_diff;
mod stored;
mod target;
mod walk;
mod walker;

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use mock::serving::lock;

use self::paths::PATHS;
use self::plan::{ObservedGate, Variant};
pub use self::report::{AuditReport, Finding, PathResult, PathStatus, Verdict};
pub(crate) use self::target::SetUp;
use self::target::Target;
pub use self::walk::AuditRecord;
use self::walk::{EarlyEnd, ToolAudit, Walk};
use self::walker::Walker;
use crate::driver::verbs::AuditArgs;
use crate::driver::worker::Launcher;
use crate::error::{Code, Error};
use crate::guard::secrets::redact;

/// Where an audit runs.
pub struct Auditor<'a> {
    /// How to start each path's worker.
    pub launcher: &'a Launcher,
    /// The scenarios in which to find calls, when none is given.
    pub scenarios: &'a Path,
    /// Hears how many walks are done, of how many are known.
    pub progress: &'a (dyn Fn(usize, usize) + Sync),
}

impl Auditor<'_> {
    /// Walks every path. [`AuditRecord::report`] says what they showed.
    pub fn audit(&self, args: &AuditArgs) -> Result<AuditRecord, Error> {
        self.audit_after(&[], args)
    }

    /// [`audit`](Self::audit), with commands to replay before each path.
    pub(crate) fn audit_after(
        &self,
        set_up: &[SetUp],
        args: &AuditArgs,
    ) -> Result<AuditRecord, Error> {
        check_names(args)?;
        // Workers are driven with `block_on`, which the caller's thread may be inside of.
        let audited =
            std::thread::scope(|scope| scope.spawn(|| self.audit_all(set_up, args)).join());
        audited.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn audit_all(&self, set_up: &[SetUp], args: &AuditArgs) -> Result<AuditRecord, Error> {
        let (targets, uncovered) = match Target::from_args(args, set_up) {
            Some(target) => (vec![target], Vec::new()),
            None => discover::targets(self, set_up, args)?,
        };
        let progress = WalkCounter { report: self.progress, done: 0.into(), known: 0.into() };
        let tools = targets
            .into_iter()
            .map(|target| self.audit_tool(target, &progress))
            .collect::<Result<_, _>>()?;
        let audit = AuditRecord { agent: args.agent.clone(), tools, uncovered };
        if let Some(folder) = &args.save {
            save(&audit.report(), folder)?;
        }
        Ok(audit)
    }

    fn audit_tool(&self, target: Target, progress: &WalkCounter<'_>) -> Result<ToolAudit, Error> {
        // The other paths are planned from what the controls show of the gate.
        let mut walks = self.walk_all(&target, plan::controls(&target), progress)?;
        let gate = ObservedGate::seen_in(&target, &walks);
        let mut variants = Vec::new();
        for path in PATHS.iter().filter(|path| target.wants(path.name)) {
            match gate.as_ref().map_err(Clone::clone).and_then(|gate| (path.plan)(gate)) {
                Ok(planned) => {
                    variants.extend(planned.into_iter().map(|variant| variant.on(path.name)))
                }
                // Their controls say why.
                Err(_) if matches!(path.name, "approve" | "reject") => {}
                Err(reason) => walks.push(Walk::skipped(path.name, reason)),
            }
        }
        walks.extend(self.walk_all(&target, variants, progress)?);
        Ok(ToolAudit { target, walks })
    }

    fn walk_all(
        &self,
        target: &Target,
        variants: Vec<Variant>,
        progress: &WalkCounter<'_>,
    ) -> Result<Vec<Walk>, Error> {
        progress.advance(0, variants.len());
        let walks = side_by_side(&variants, |variant| {
            let mut walk = Walker::walk(self.launcher, target, variant);
            // The first wait also pays for a program's start, which a busy machine can stretch.
            let timed_out_early = |walk: &Walk| {
                matches!(walk.early_end, Some(EarlyEnd::TimedOut(_))) && walk.answers.is_empty()
            };
            if walk.as_ref().is_ok_and(timed_out_early) {
                walk = Walker::walk(self.launcher, target, variant);
            }
            progress.advance(1, 0);
            walk
        });
        walks.into_iter().collect()
    }
}

struct WalkCounter<'a> {
    report: &'a (dyn Fn(usize, usize) + Sync),
    done: AtomicUsize,
    known: AtomicUsize,
}

impl WalkCounter<'_> {
    fn advance(&self, done: usize, known: usize) {
        let add = |counter: &AtomicUsize, more| counter.fetch_add(more, Ordering::Relaxed) + more;
        (self.report)(add(&self.done, done), add(&self.known, known));
    }
}

/// Maps `items` on as many threads as there are cores, and keeps their order.
fn side_by_side<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let (queue, done) = (Mutex::new(items.iter().enumerate()), Mutex::new(Vec::new()));
    let next = || lock(&queue).next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from).min(items.len()) {
            scope.spawn(|| {
                while let Some((at, item)) = next() {
                    let result = work(item);
                    lock(&done).push((at, result));
                }
            });
        }
    });
    let mut done = std::mem::take(&mut *lock(&done));
    done.sort_by_key(|(at, _)| *at);
    done.into_iter().map(|(_, result)| result).collect()
}

fn check_names(args: &AuditArgs) -> Result<(), Error> {
    let check = |kind, given: &[String], known: Vec<&str>| match given
        .iter()
        .find(|name| !known.contains(&name.as_str()))
    {
        Some(name) => Err(Error::unknown(Code::InvalidArguments, kind, name, known)),
        None => Ok(()),
    };
    check("path", &args.path, PATHS.iter().map(|path| path.name).collect())?;
    for allowance in &args.allow {
        let (name, path) = allowances::parse(allowance);
        check("check", &[name.to_owned()], checks::CHECKS.iter().map(|check| check.name).collect())
            .and(check(
                "path",
                path.map(str::to_owned).as_slice(),
                PATHS.iter().map(|it| it.name).collect(),
            ))
            .map_err(|error| error.detail("given", &**allowance))?;
    }
    if let Some(pointer) = args.ignore.iter().find(|pointer| !pointer.starts_with('/')) {
        return Err(Error::invalid("a JSON Pointer starts with a slash, as in /auditLog")
            .detail("given", &**pointer));
    }
    match args.input.get(2) {
        Some(third) => {
            Err(Error::invalid("an audit takes one input, or two").detail("given", &*third.0))
        }
        None => Ok(()),
    }
}

fn save(report: &AuditReport, folder: &Path) -> Result<(), Error> {
    let write = |finding: &Finding| {
        let tool = finding.tool.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
        std::fs::create_dir_all(folder)?;
        std::fs::write(
            folder.join(format!("{tool}-{}.scenario", finding.check)),
            &*redact(&finding.scenario),
        )
    };
    report
        .findings
        .iter()
        .try_for_each(write)
        .map_err(|error| Error::invalid(format!("cannot save into {}: {error}", folder.display())))
}
