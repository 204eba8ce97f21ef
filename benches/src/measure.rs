//! Clocks, and rounds that take turns. Every time is in seconds.

use std::process::Command;
use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::Result;

/// One side of a comparison. Each call is one round.
pub type Side<'a, T> = &'a mut dyn FnMut() -> Result<T>;

/// The medians of a side's rounds.
pub struct Spent {
    pub wall: f64,
    /// The user and system time of the programs that it ran, and of their children.
    pub cpu: f64,
}

/// The sides take turns, so that a busy moment falls on all of them.
pub fn side_by_side<const N: usize, T>(
    rounds: usize,
    mut sides: [Side<'_, T>; N],
) -> Result<[Spent; N]> {
    let mut times = [const { (Vec::new(), Vec::new()) }; N];
    for _ in 0..rounds {
        for (side, (wall, cpu)) in sides.iter_mut().zip(&mut times) {
            let (start, before) = (Instant::now(), children_cpu()?);
            side()?;
            wall.push(start.elapsed().as_secs_f64());
            cpu.push(children_cpu()? - before);
        }
    }
    Ok(times.map(|(wall, cpu)| Spent { wall: median(wall), cpu: median(cpu) }))
}

fn children_cpu() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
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
