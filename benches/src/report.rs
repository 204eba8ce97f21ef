//! Prints the figures, and whether each target holds.

/// What our time should be, next to another's.
#[derive(Clone, Copy)]
pub enum Target {
    /// At least this many times as fast.
    Ahead(f64),
    /// At most this many times as slow.
    Within(f64),
    /// At most this many seconds more.
    Plus(f64),
}

pub fn ours(work: &str, seconds: f64) {
    println!("\n{work}: {}", time(seconds));
}

pub fn beside(ours: f64, peer: &str, theirs: f64, target: Target) {
    let (figure, wanted, holds) = match target {
        Target::Ahead(least) => {
            let ratio = theirs / ours;
            (format!("{ratio:.2}x as fast as"), format!("{least}x"), ratio >= least)
        }
        Target::Within(most) => {
            let ratio = ours / theirs;
            (format!("{ratio:.2}x the time of"), format!("{most}x"), ratio <= most)
        }
        Target::Plus(most) => {
            (format!("{} more than", time(ours - theirs)), time(most), ours - theirs <= most)
        }
    };
    println!("  {figure} {peer} ({}); {}", time(theirs), verdict(&wanted, holds));
}

pub fn verdict(target: &str, holds: bool) -> String {
    format!("the target of {target} {}", if holds { "holds" } else { "DOES NOT HOLD" })
}

pub fn time(seconds: f64) -> String {
    let (value, unit) = match seconds.abs() {
        ..1e-3 => (seconds * 1e6, "µs"),
        ..1.0 => (seconds * 1e3, "ms"),
        _ => (seconds, "s"),
    };
    format!("{value:.*} {unit}", if value.abs() < 100.0 { 1 } else { 0 })
}
