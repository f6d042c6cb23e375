//! Reads model requests into memory, where they are checked whole, and bounds the memory that they take together.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::domain::units;

/// The largest request that is read, which is more than the vendors accept.
const MAX_REQUEST_BYTES: usize = 48 << 20;
/// A request up to this size never waits behind a large one. The limit on connections bounds their sum.
const SMALL_BYTES: usize = 128 << 10;
/// The memory for one trial's requests. It is well below that of the process, so that no one trial can make the others
/// of a sweep wait.
const MAX_TRIAL_BYTES: usize = 64 << 20;
const MAX_PROCESS_BYTES: usize = 256 << 20;

static PROCESS_BUDGET: LazyLock<Arc<Semaphore>> = LazyLock::new(|| Arc::new(Semaphore::new(MAX_PROCESS_BYTES)));

/// Reads the request bodies of one trial.
pub(super) struct BodyReader {
    /// The trial's and the process's memory budgets, with a permit for each byte. The trial's comes first, so that a
    /// request never waits for it while holding the shared one.
    budgets: [Arc<Semaphore>; 2],
}

/// A body in memory. It returns its permits when the last handle on its bytes is dropped.
struct BufferedBody {
    bytes: Vec<u8>,
    _permits: Vec<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for BufferedBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl BodyReader {
    pub fn new() -> Self {
        Self::within(PROCESS_BUDGET.clone())
    }

    fn within(process_budget: Arc<Semaphore>) -> Self {
        Self { budgets: [Arc::new(Semaphore::new(MAX_TRIAL_BYTES)), process_budget] }
    }

    /// Reads a body once memory for all of it is reserved, so that two half-read bodies cannot wait for each other.
    pub async fn read(&self, mut body: impl Body<Data = Bytes> + Unpin) -> Result<Bytes, String> {
        let too_large = || format!("it is larger than {}", units::show_size(MAX_REQUEST_BYTES as u64));
        let max_length = match body.size_hint().upper() {
            Some(length) if length > MAX_REQUEST_BYTES as u64 => return Err(too_large()),
            length => length.map_or(MAX_REQUEST_BYTES, |length| length as usize),
        };
        let mut permits = Vec::new();
        for budget in self.budgets.iter().filter(|_| max_length > SMALL_BYTES) {
            permits.extend(budget.clone().acquire_many_owned(max_length as u32).await);
        }
        let mut bytes = Vec::with_capacity(max_length);
        while let Some(frame) = body.frame().await {
            let data = frame.map_err(|_| "it was cut short")?.into_data().unwrap_or_default();
            if bytes.len() + data.len() > max_length {
                return Err(too_large());
            }
            bytes.extend_from_slice(&data);
        }
        bytes.shrink_to_fit();
        // This gives back what was reserved for a body of unknown length and not used.
        for permit in &mut permits {
            drop(permit.split(max_length - bytes.len()));
        }
        Ok(Bytes::from_owner(BufferedBody { bytes, _permits: permits }))
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, stream};
    use http_body_util::{Full, StreamBody};
    use hyper::body::Frame;

    use super::*;

    fn sized(length: usize) -> Full<Bytes> {
        Full::new(vec![0; length].into())
    }

    fn chunked(length: usize) -> impl Body<Data = Bytes> + Unpin {
        StreamBody::new(stream::iter([Ok::<_, ()>(Frame::data(Bytes::from(vec![0; length])))]))
    }

    fn trial_alone() -> BodyReader {
        BodyReader::within(Arc::new(Semaphore::new(MAX_PROCESS_BYTES)))
    }

    fn at_once(body_reader: &BodyReader, body: impl Body<Data = Bytes> + Unpin) -> Result<Bytes, String> {
        body_reader.read(body).now_or_never().expect("it waited")
    }

    #[test]
    fn a_large_request_waits_for_memory_and_a_small_one_passes_it() {
        let body_reader = trial_alone();
        let first = at_once(&body_reader, sized(40 << 20)).unwrap();
        let mut second = Box::pin(body_reader.read(sized(40 << 20)));
        assert!(second.as_mut().now_or_never().is_none());
        assert_eq!(at_once(&body_reader, sized(SMALL_BYTES)).unwrap().len(), SMALL_BYTES);
        drop(first);
        assert_eq!(second.now_or_never().unwrap().unwrap().len(), 40 << 20);
    }

    #[test]
    fn trials_share_the_memory_of_their_process() {
        let budget = Arc::new(Semaphore::new(3 << 20));
        let [one, other] = [budget.clone(), budget].map(BodyReader::within);
        let first = at_once(&one, sized(2 << 20));
        assert!(other.read(sized(2 << 20)).now_or_never().is_none());
        drop(first);
        assert!(at_once(&other, sized(3 << 20)).is_ok());
    }

    #[test]
    fn a_request_of_unknown_length_keeps_only_the_memory_that_it_fills() {
        let body_reader = trial_alone();
        let _kept = at_once(&body_reader, chunked(1000)).unwrap();
        assert_eq!(body_reader.budgets[0].available_permits(), MAX_TRIAL_BYTES - 1000);
    }

    #[test]
    fn a_request_past_the_limit_is_refused_and_keeps_no_memory() {
        let (body_reader, length) = (trial_alone(), MAX_REQUEST_BYTES + 1);
        for refused in [at_once(&body_reader, sized(length)), at_once(&body_reader, chunked(length))] {
            assert!(refused.unwrap_err().contains("larger than 48"));
        }
        assert_eq!(body_reader.budgets[0].available_permits(), MAX_TRIAL_BYTES);
    }
}
