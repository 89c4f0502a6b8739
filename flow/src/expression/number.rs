//! Exact decimal numbers, so that amounts of money and long ids compare and add up as written.

use std::cmp::Ordering;
use std::fmt;

/// Beyond that of any float.
const MOST_EXPONENT: i32 = 400;
/// Where a quotient that does not end is cut.
const QUOTIENT_PLACES: i32 = 18;

/// `digits` × 10^`exponent`. Arithmetic gives `None` where a result would need more than 38 digits.
#[derive(Clone, Copy, Debug)]
pub struct Number {
    digits: i128,
    exponent: i32,
}

impl Number {
    pub fn new(digits: impl Into<i128>, exponent: i32) -> Self {
        Self { digits: digits.into(), exponent }
    }

    /// As in JSON, but with any sign, leading zeros and spaces around it.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text.trim_ascii()).ok()?;
        let (decimal, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = decimal.strip_prefix(['-', '+']).unwrap_or(decimal);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let push = |sum: i128, digit: char| sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into());
        let digits = whole.chars().chain(fraction.chars()).try_fold(0, push)?;
        let exponent = exponent.parse::<i32>().ok()?.checked_sub(fraction.len().try_into().ok()?)?;
        Self::bounded(if decimal.starts_with('-') { -digits } else { digits }, exponent)
    }

    fn bounded(digits: i128, exponent: i32) -> Option<Self> {
        (-MOST_EXPONENT..=MOST_EXPONENT).contains(&exponent).then_some(Self { digits, exponent })
    }

    pub fn is_zero(self) -> bool {
        self.digits == 0
    }

    /// `None` also if it is written with a fraction, as `2.00` is.
    pub fn as_integer(self) -> Option<i64> {
        (self.exponent >= 0).then(|| self.digits_at(0)?.try_into().ok())?
    }

    /// For an exponent that is not above its own.
    fn digits_at(self, exponent: i32) -> Option<i128> {
        if self.is_zero() {
            Some(0)
        } else {
            10_i128.checked_pow(self.exponent.abs_diff(exponent))?.checked_mul(self.digits)
        }
    }

    fn aligned(self, other: Self, combine: fn(i128, i128) -> Option<i128>) -> Option<Self> {
        let exponent = self.exponent.min(other.exponent);
        Some(Self { digits: combine(self.digits_at(exponent)?, other.digits_at(exponent)?)?, exponent })
    }

    pub fn plus(self, other: Self) -> Option<Self> {
        self.aligned(other, i128::checked_add)
    }

    pub fn minus(self, other: Self) -> Option<Self> {
        self.aligned(other, i128::checked_sub)
    }

    pub fn remainder(self, other: Self) -> Option<Self> {
        self.aligned(other, i128::checked_rem)
    }

    pub fn times(self, other: Self) -> Option<Self> {
        Self::bounded(self.digits.checked_mul(other.digits)?, self.exponent + other.exponent)
    }

    pub fn over(self, other: Self) -> Option<Self> {
        let (mut digits, mut left) = (self.digits.checked_div(other.digits)?, self.digits.checked_rem(other.digits)?);
        let mut exponent = self.exponent - other.exponent;
        while left != 0 && exponent > -QUOTIENT_PLACES {
            left = left.checked_mul(10)?;
            digits = digits.checked_mul(10)?.checked_add(left.checked_div(other.digits)?)?;
            (left, exponent) = (left.checked_rem(other.digits)?, exponent - 1);
        }
        Self::bounded(digits, exponent)
    }

    pub fn abs(self) -> Option<Self> {
        Some(Self { digits: self.digits.checked_abs()?, ..self })
    }

    /// With exactly that many places. A half goes away from zero.
    pub fn round(self, places: u8) -> Option<Self> {
        self.cut(-i32::from(places), |digits, unit| Some(digits.checked_add(digits.signum() * (unit / 2))? / unit))
    }

    pub fn floor(self) -> Option<Self> {
        self.cut(0, i128::checked_div_euclid)
    }

    fn cut(self, exponent: i32, divide: fn(i128, i128) -> Option<i128>) -> Option<Self> {
        let digits = match u32::try_from(exponent - self.exponent) {
            Ok(dropped) => divide(self.digits, 10_i128.checked_pow(dropped)?)?,
            Err(_) => self.digits_at(exponent)?,
        };
        Some(Self { digits, exponent })
    }

    pub fn compare(self, other: Self) -> Ordering {
        let exponent = self.exponent.min(other.exponent);
        match (self.digits_at(exponent), other.digits_at(exponent)) {
            (Some(own), Some(others)) => own.cmp(&others),
            // The one that does not fit is further from zero.
            (None, _) => self.digits.cmp(&0),
            (_, None) => 0.cmp(&other.digits),
        }
    }
}

/// Never with an exponent.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let places = self.exponent.unsigned_abs() as usize;
        if self.exponent >= 0 {
            return write!(f, "{}{}", self.digits, "0".repeat(if self.is_zero() { 0 } else { places }));
        }
        let digits = format!("{:01$}", self.digits.unsigned_abs(), places + 1);
        let (whole, fraction) = digits.split_at(digits.len() - places);
        write!(f, "{}{whole}.{fraction}", if self.digits < 0 { "-" } else { "" })
    }
}
