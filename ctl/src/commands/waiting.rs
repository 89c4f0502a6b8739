//! Waiting for a yes, or for a signal.

use std::io;
use std::time::Duration;

use leveret_os::process::StopSignals;

use crate::failure::Failure;
use crate::output::Output;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Whether it held within the limit. It fails at once if the question does.
pub async fn wait_until(
    output: &Output,
    limit: Duration,
    mut holds: impl AsyncFnMut() -> Result<bool, Failure>,
) -> Result<bool, Failure> {
    let _spinner = output.spinner("Waiting");
    let asking = async {
        let mut pause = FIRST_PAUSE;
        while !holds().await? {
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
        Ok(true)
    };
    tokio::time::timeout(limit, asking).await.unwrap_or(Ok(false))
}

/// From this call on, SIGINT and SIGTERM end the future instead of the process.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut signals = StopSignals::catch()?;
    Ok(async move { signals.next().await })
}
