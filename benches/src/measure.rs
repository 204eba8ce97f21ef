//! Clocks, and rounds that take turns. Every time is in seconds.

use std::process::Command;
use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::Result;

/// One side of a comparison. Each call is one round, and returns its time.
pub type Side<'a> = &'a mut dyn FnMut() -> Result<f64>;

/// The median of each side. They take turns, so that a busy moment falls on all of them.
pub fn side_by_side<const N: usize>(rounds: usize, mut sides: [Side<'_>; N]) -> Result<[f64; N]> {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (side, times) in sides.iter_mut().zip(&mut times) {
            times.push(side()?);
        }
    }
    Ok(times.map(median))
}

pub fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// What a command prints, if it succeeds. Status 3 is a run that waits for a person.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    let stdout = String::from_utf8(output.stdout)?;
    if !matches!(output.status.code(), Some(0 | 3)) {
        eprintln!("{stdout}{}", String::from_utf8_lossy(&output.stderr));
        return Err(format!("{:?} ended with {}", command.get_program(), output.status).into());
    }
    Ok(stdout)
}

pub fn wall_time(command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    output(command)?;
    Ok(start.elapsed().as_secs_f64())
}

/// User and system time, with that of the command's children.
pub fn cpu_time(command: &mut Command) -> Result<f64> {
    let so_far = || {
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN);
        usage.map(|usage| (usage.user_time() + usage.system_time()).num_microseconds())
    };
    let before = so_far()?;
    output(command)?;
    Ok((so_far()? - before) as f64 / 1e6)
}

/// The time that a command measures by itself, and prints.
pub fn own_time(command: &mut Command) -> Result<f64> {
    Ok(output(command)?.trim().parse()?)
}
