//! Reads model requests into memory, where they are checked whole, and bounds what they take there together.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::domain::units;

/// More than the vendors take.
const MAX_REQUEST_BYTES: usize = 48 << 20;
/// Such a request never waits behind a large one. The limit on connections bounds their sum.
const SMALL_BYTES: usize = 128 << 10;
/// Well below the next, so that no one trial can make the others of a sweep wait.
const MAX_TRIAL_BYTES: usize = 64 << 20;
const MAX_PROCESS_BYTES: usize = 256 << 20;

static PROCESS_ROOM: LazyLock<Arc<Semaphore>> = LazyLock::new(|| Arc::new(Semaphore::new(MAX_PROCESS_BYTES)));

/// One trial's.
pub(super) struct Intake {
    /// A permit is a byte. The trial's own come first, so that it never waits for those while it holds the others.
    rooms: [Arc<Semaphore>; 2],
}

/// Gives its room back when the last handle on its bytes is dropped.
struct Stored {
    bytes: Vec<u8>,
    _room: Vec<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Stored {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Intake {
    pub fn new() -> Self {
        Self::within(PROCESS_ROOM.clone())
    }

    fn within(process_room: Arc<Semaphore>) -> Self {
        Self { rooms: [Arc::new(Semaphore::new(MAX_TRIAL_BYTES)), process_room] }
    }

    /// Leaves the body unread until there is room for all of it, so that no two can each wait for the other's half.
    pub async fn read(&self, mut body: impl Body<Data = Bytes> + Unpin) -> Result<Bytes, String> {
        let too_large = || format!("it is larger than {}", units::show_size(MAX_REQUEST_BYTES as u64));
        let most = match body.size_hint().upper() {
            Some(length) if length > MAX_REQUEST_BYTES as u64 => return Err(too_large()),
            length => length.map_or(MAX_REQUEST_BYTES, |length| length as usize),
        };
        let mut room = Vec::new();
        for free in self.rooms.iter().filter(|_| most > SMALL_BYTES) {
            room.extend(free.clone().acquire_many_owned(most as u32).await);
        }
        let mut bytes = Vec::with_capacity(most);
        while let Some(frame) = body.frame().await {
            let data = frame.map_err(|_| "it was cut short")?.into_data().unwrap_or_default();
            if bytes.len() + data.len() > most {
                return Err(too_large());
            }
            bytes.extend_from_slice(&data);
        }
        bytes.shrink_to_fit();
        room.iter_mut().for_each(|permit| drop(permit.split(most - bytes.len())));
        Ok(Bytes::from_owner(Stored { bytes, _room: room }))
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

    fn trial_alone() -> Intake {
        Intake::within(Arc::new(Semaphore::new(MAX_PROCESS_BYTES)))
    }

    fn at_once(intake: &Intake, body: impl Body<Data = Bytes> + Unpin) -> Result<Bytes, String> {
        intake.read(body).now_or_never().expect("it waited")
    }

    #[test]
    fn a_large_request_waits_for_room_and_a_small_one_passes_it() {
        let intake = trial_alone();
        let first = at_once(&intake, sized(40 << 20)).unwrap();
        let mut second = Box::pin(intake.read(sized(40 << 20)));
        assert!(second.as_mut().now_or_never().is_none());
        assert_eq!(at_once(&intake, sized(SMALL_BYTES)).unwrap().len(), SMALL_BYTES);
        drop(first);
        assert_eq!(second.now_or_never().unwrap().unwrap().len(), 40 << 20);
    }

    #[test]
    fn trials_share_the_room_of_their_process() {
        let room = Arc::new(Semaphore::new(3 << 20));
        let [one, other] = [room.clone(), room].map(Intake::within);
        let first = at_once(&one, sized(2 << 20));
        assert!(other.read(sized(2 << 20)).now_or_never().is_none());
        drop(first);
        assert!(at_once(&other, sized(3 << 20)).is_ok());
    }

    #[test]
    fn a_request_of_unknown_length_keeps_only_the_room_that_it_fills() {
        let intake = trial_alone();
        let _kept = at_once(&intake, chunked(1000)).unwrap();
        assert_eq!(intake.rooms[0].available_permits(), MAX_TRIAL_BYTES - 1000);
    }

    #[test]
    fn a_request_past_the_limit_is_refused_and_keeps_no_room() {
        let (intake, length) = (trial_alone(), MAX_REQUEST_BYTES + 1);
        for refused in [at_once(&intake, sized(length)), at_once(&intake, chunked(length))] {
            assert!(refused.unwrap_err().contains("larger than 48"));
        }
        assert_eq!(intake.rooms[0].available_permits(), MAX_TRIAL_BYTES);
    }
}
