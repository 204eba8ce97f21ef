use harness_test::tool;

#[tool]
fn undocumented() {}

/// Is no function.
#[tool]
struct Refund;

/// Has an option that does not exist.
#[tool(description = "Refunds.")]
fn unknown_option() {}

/// Has a name that providers refuse.
#[tool(name = "refund order")]
fn bad_name() {}

/// Is generic.
#[tool]
fn generic<T>(input: T) {}

/// Hides a type.
#[tool]
fn opaque(input: impl ToString) {}

/// Borrows the model's argument.
#[tool]
fn borrows(order_id: &str) {}

/// Wants the state to itself.
#[tool]
fn mutates(notes: &mut Vec<String>) {}

/// Owns the context.
#[tool]
fn owns(cx: harness_test::ToolContext) {}

/// Leaves an argument unnamed.
#[tool]
fn unnamed((from, to): (u32, u32)) {}

struct Desk;

impl Desk {
    /// Is a method.
    #[tool]
    fn method(&self) {}
}

fn main() {}
