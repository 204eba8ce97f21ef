//! Lets a user's function be plain, fallible, async, or both.

use mock::serving::BoxFuture;

use crate::error::{BoxError, Result};

/// A `T`, a `Result<T, E>`, or a future of either. `Shape` is inferred.
#[diagnostic::on_unimplemented(
    message = "this returns `{Self}`, which does not give a `{T}`",
    note = "return `{T}` or `Result<{T}, E>`, from a plain function or an async one that is `Send`"
)]
pub trait Produces<T, Shape>: Send + 'static {
    #[doc(hidden)]
    fn produce(self) -> BoxFuture<'static, Result<T>>;
}

pub struct Plain;
pub struct Fallible;
pub struct Async<Shape>(Shape);

impl<T: Send + 'static> Produces<T, Plain> for T {
    fn produce(self) -> BoxFuture<'static, Result<T>> {
        Box::pin(async { Ok(self) })
    }
}

impl<T: Send + 'static, E: Into<BoxError> + Send + 'static> Produces<T, Fallible> for Result<T, E> {
    fn produce(self) -> BoxFuture<'static, Result<T>> {
        Box::pin(async { self.map_err(Into::into) })
    }
}

impl<T, Shape, F> Produces<T, Async<Shape>> for F
where
    F: Future<Output: Produces<T, Shape>> + Send + 'static,
{
    fn produce(self) -> BoxFuture<'static, Result<T>> {
        Box::pin(async { self.await.produce().await })
    }
}
