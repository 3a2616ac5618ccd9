//! The parts of a date, as a clock and a calendar in one time zone show them.

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use serde::{Deserialize, Serialize};

/// The Gregorian calendar repeats every 400 years, weekdays included.
const ERA_YEARS: i64 = 400;
const ERA_SECONDS: i64 = 146_097 * 86_400;
/// The eras, counted from 1970, between which every recorded change of a zone's rules lies.
const ERAS: [i64; 2] = [-2, 1];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// In hours, with the minutes and seconds as a fraction.
    TimeOfDay,
    Hour,
    /// From 1 on Monday to 7 on Sunday.
    Weekday,
    DayOfMonth,
    DayOfYear,
    Month,
    Year,
}

/// An IANA name or a fixed offset. Its rules are those that are compiled in, and never the
/// machine's, so that a model predicts the same everywhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Zone {
    name: String,
    rules: TimeZone,
}

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match DateTimeParser::new().parse_time_zone_with(&TimeZoneDatabase::bundled(), &name) {
            Ok(rules) => Ok(Self { name, rules }),
            Err(_) => Err(format!("{name:?} is not a known time zone")),
        }
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.name
    }
}

impl Zone {
    /// The instants at which the offset from UTC changes, and the offsets around them, in seconds.
    /// They cover the eras to which [`Part::of`] moves a date.
    pub fn offsets(&self) -> (Vec<i64>, Vec<i32>) {
        let start = Timestamp::from_second(ERAS[0] * ERA_SECONDS).expect("it is in jiff's range");
        let changes = self.rules.following(start).map(|change| change.timestamp());
        let changes: Vec<_> =
            changes.take_while(|at| at.as_second() < (ERAS[1] + 1) * ERA_SECONDS).collect();
        let offset = |&at: &Timestamp| self.rules.to_offset(at).seconds();
        let offsets = std::iter::once(&start).chain(&changes).map(offset).collect();
        (changes.iter().map(|at| at.as_second()).collect(), offsets)
    }
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::TimeOfDay => "time of day",
            Self::Hour => "hour",
            Self::Weekday => "weekday",
            Self::DayOfMonth => "day of month",
            Self::DayOfYear => "day of year",
            Self::Month => "month",
            Self::Year => "year",
        }
    }

    /// `seconds` count from 1970.
    pub fn of(self, seconds: f64, zone: &Zone) -> f64 {
        if !seconds.is_finite() {
            return f64::NAN;
        }
        // A date column reaches further than jiff does, so a far date moves by whole eras.
        let seconds = seconds.floor() as i64;
        let era = seconds.div_euclid(ERA_SECONDS);
        let near_era = era.clamp(ERAS[0], ERAS[1]);
        let near = near_era * ERA_SECONDS + seconds.rem_euclid(ERA_SECONDS);
        let instant = Timestamp::from_second(near).expect("these eras are within jiff's range");
        let local = zone.rules.to_datetime(instant);
        match self {
            Self::TimeOfDay => {
                let minutes = 60 * i32::from(local.hour()) + i32::from(local.minute());
                f64::from(60 * minutes + i32::from(local.second())) / 3600.0
            }
            Self::Hour => local.hour().into(),
            Self::Weekday => local.weekday().to_monday_one_offset().into(),
            Self::DayOfMonth => local.day().into(),
            Self::DayOfYear => local.day_of_year().into(),
            Self::Month => local.month().into(),
            Self::Year => (i64::from(local.year()) + ERA_YEARS * (era - near_era)) as f64,
        }
    }
}
