//! Every batch call, on each back end, against blst's routine for one value.

use keyfade_core::encoding::Reader;

use super::{Random, all_lanes};
use crate::digits::{CURVE_PARAMETER, ORDER};
use crate::lanes::WIDTH;
use crate::*;

/// Runs `check` with blst alone and with each type of lanes, for every length from 0 to 17.
fn at_every_length(check: impl Fn(usize, &mut Random)) {
    on_each_backend(|| (0..=2 * WIDTH + 1).for_each(|len| check(len, &mut Random::new(len))));
}

fn on_each_backend(check: impl Fn()) {
    for lanes in all_lanes().into_iter().map(Some).chain([None]) {
        backend::FORCED.set(Some(lanes));
        check();
    }
}

/// Takes consecutive values from a cycle that starts at `len`. Over all lengths, every value of a cycle
/// of up to ten then visits every lane.
fn cycled<T: Copy>(values: &[T], len: usize) -> Vec<T> {
    assert!(values.len() <= 10);
    values.iter().copied().cycle().skip(len).take(len).collect()
}

/// A point of the curve outside the prime-order subgroup.
fn outsider<F: Field>(random: &mut Random) -> Affine<F> {
    let mut bytes = random.member::<F>().to_bytes().as_ref().to_vec();
    loop {
        bytes[9] = random.word() as u8;
        match Affine::read_trusted(&mut Reader::new(&bytes)) {
            Ok(point) if !F::in_subgroup(&point) => return point,
            _ => {}
        }
    }
}

/// Double and add, which blst's multiplication is not: that assumes a point of the subgroup.
fn plain_product<F: Field>(point: Affine<F>, limbs: [u64; 4]) -> Point<F> {
    (0..256).rev().fold(Point::default(), |sum, bit| match limbs[bit / 64] >> (bit % 64) & 1 {
        1 => sum + sum + point,
        _ => sum + sum,
    })
}

/// Equal and opposite points, the identity, and points outside the subgroup.
fn awkward_points<F: Field>(len: usize, random: &mut Random) -> Vec<Affine<F>> {
    let (a, b, outside) = (random.member(), random.member(), outsider(random));
    let in_cofactor = plain_product(outside, ORDER).to_affine();
    cycled(&[a, a, -a, Affine::default(), b, outside, outside, in_cofactor, a], len)
}

fn awkward_scalars(len: usize, random: &mut Random) -> Vec<Scalar> {
    let (one, x) = (Scalar::from(1), Scalar::from(CURVE_PARAMETER));
    let (a, b) = (random.scalar(), random.scalar());
    cycled(&[a, a, Scalar::default(), one, -one, b, x * x, x * x - one, -a, x * x * x], len)
}

fn affine<F: Field>(points: &[Point<F>]) -> Vec<Affine<F>> {
    points.iter().map(|point| point.to_affine()).collect()
}

macro_rules! for_both_curves {
    ($($test:ident),*) => {
        mod g1 {
            $(#[test] fn $test() { super::$test::<crate::Fp>() })*
        }
        mod g2 {
            $(#[test] fn $test() { super::$test::<crate::Fp2>() })*
        }
    };
}
for_both_curves!(
    multiples,
    multiples_of_fixed_bases,
    large_batches_of_fixed_bases,
    multiples_of_small_bases,
    sums,
    sums_of_products,
    long_sums_of_products,
    subgroup_checks,
    decompression
);

fn multiples<F: Field>() {
    at_every_length(|len, random| {
        let scalars = awkward_scalars(len, random);
        // Doubling gives z other than 1.
        let double = |point: Affine<F>| Point::from(point) + point;
        let mut points = Vec::from_iter(awkward_points(len, random).into_iter().map(double));
        let expected = Vec::from_iter(points.iter().zip(&scalars).map(|(&p, &s)| p * s));
        Point::mul_each(&mut points, &scalars);
        assert_eq!(affine(&points), affine(&expected));
    });
}

fn check_combination<F: Field>(
    bases: &[FixedBase<F>; 2],
    offsets: &[Affine<F>],
    scalars: [&[Scalar]; 2],
) {
    let terms = [(&bases[0], scalars[0]), (&bases[1], scalars[1])];
    let expected = (offsets.iter().enumerate()).map(|(i, &offset)| {
        bases[0].base() * scalars[0][i] + bases[1].base() * scalars[1][i] + offset
    });
    assert_eq!(*FixedBase::combine_many(Some(offsets), &terms), affine(&Vec::from_iter(expected)));
}

fn multiples_of_fixed_bases<F: Field>() {
    let base = Point::<F>::from(Random::new(0).member());
    let with_table = FixedBase::new(base);
    with_table.precompute();
    at_every_length(|len, random| {
        let (scalars, offsets) = (awkward_scalars(len, random), awkward_points(len, random));
        let expected = affine(&Vec::from_iter(scalars.iter().map(|&scalar| base * scalar)));
        assert_eq!(*with_table.mul_many(&scalars), expected);
        let terms = [(&with_table, &scalars[..]), (&FixedBase::new(base), &scalars[..])];
        let expected =
            expected.iter().zip(&offsets).map(|(&p, &offset)| Point::from(offset) + p + p);
        assert_eq!(
            *FixedBase::combine_many(Some(&offsets), &terms),
            affine(&Vec::from_iter(expected))
        );
    });
}

/// These add in affine coordinates, which equal x coordinates and the identity would break.
fn large_batches_of_fixed_bases<F: Field>() {
    let (len, random, g) = (24 * WIDTH + 3, &mut Random::new(1), Point::<F>::generator());
    let bases = [g, g + g].map(FixedBase::new);
    bases.iter().for_each(FixedBase::precompute);
    let (mut s, t, ordinary) = (random.scalars(len), random.scalars(len), random.member());
    // The lowest digit of 129 is 1, so the first addition meets g.
    s[13] = Scalar::from(129);
    on_each_backend(|| {
        for offset in [ordinary, g.to_affine(), Affine::default()] {
            let mut offsets = vec![ordinary; len];
            offsets[13] = offset;
            check_combination(&bases, &offsets, [&s, &t]);
        }
        check_combination(&bases, &vec![Affine::default(); len], [&s, &t]);
    });
}

fn multiples_of_small_bases<F: Field>() {
    let random = &mut Random::new(2);
    let points = [(); 3].map(|()| Point::<F>::from(random.member()));
    let tables = points.map(SmallBase::new);
    at_every_length(|len, random| {
        let (bases, points) = (cycled(&tables.each_ref(), len), cycled(&points, len));
        let (scalars, shared) = (awkward_scalars(len, random), random.scalar());
        let expected = Vec::from_iter(points.iter().zip(&scalars).map(|(&p, &s)| p * s));
        assert_eq!(affine(&SmallBase::mul_each(&bases, &scalars)), affine(&expected));
        let expected = Vec::from_iter(points.iter().map(|&point| point * shared));
        assert_eq!(SmallBase::mul_all(&bases, shared), affine(&expected));
    });
}

fn sums<F: Field>() {
    at_every_length(|len, random| {
        let once = awkward_points::<F>(len, random);
        let negated = Vec::from_iter(once.iter().map(|&point| -point));
        for points in [once.repeat(3), [&once[..], &negated].concat(), once] {
            let expected = points.iter().fold(Point::default(), |sum, &point| sum + point);
            assert_eq!(Point::sum(&points).to_affine(), expected.to_affine());
        }
    });
}

fn sums_of_products<F: Field>() {
    at_every_length(|len, random| {
        let (points, scalars) = (awkward_points::<F>(len, random), awkward_scalars(len, random));
        let products = points.iter().zip(&scalars).map(|(&p, s)| plain_product(p, s.to_limbs()));
        let expected = products.fold(Point::default(), |sum, product| sum + product);
        assert_eq!(
            Point::sum_of_products_vartime(&points, &scalars).to_affine(),
            expected.to_affine()
        );
    });
}

/// These lengths reach every window width. The portable lanes are too slow for the last.
fn long_sums_of_products<F: Field>() {
    let (random, g) = (&mut Random::new(3), Point::<F>::generator());
    let scalars = random.scalars(7000);
    let multiples = std::iter::successors(Some(g), |&point| Some(point + g)).take(scalars.len());
    let points = Point::to_affine_many(&Vec::from_iter(multiples));
    for (lanes, longest) in all_lanes().into_iter().zip([600, 7000]) {
        backend::FORCED.set(Some(Some(lanes)));
        for len in [40, 120, 200, 350, 600, 7000].into_iter().filter(|&len| len <= longest) {
            let terms = (1..).zip(&scalars[..len]).map(|(log, &scalar)| Scalar::from(log) * scalar);
            let expected = g * terms.fold(Scalar::default(), |sum, term| sum + term);
            let sum = Point::sum_of_products_vartime(&points[..len], &scalars[..len]);
            assert_eq!(sum.to_affine(), expected.to_affine(), "{len} points");
        }
    }
}

fn subgroup_checks<F: Field>() {
    at_every_length(|len, random| {
        let points = awkward_points::<F>(len, random);
        let expected = Vec::from_iter(points.iter().map(F::in_subgroup));
        assert_eq!(Affine::check_each(&points), expected);
        assert_eq!(Affine::check_all(&points).is_ok(), !expected.contains(&false));
    });
}

#[test]
fn points_of_order_three_are_outside_g1_and_spoil_no_other_lane() {
    let two = Fp::from_bytes(&std::array::from_fn(|i| if i == 47 { 2 } else { 0 }));
    let (small, member) = (Affine { x: Fp::default(), y: two }, Random::new(4).member());
    let mixed = (G1::from(member) + small).to_affine();
    at_every_length(|len, _| {
        let expected = cycled(&[false, true, false], len);
        assert_eq!(Affine::check_each(&cycled(&[small, member, mixed], len)), expected);
    });
}

fn decompression<F: Field>() {
    at_every_length(|len, random| {
        let encode = |point: Affine<F>| point.to_bytes().as_ref().to_vec();
        let good = encode(random.member());
        let changed = |place: usize, flip: u8| {
            let mut bytes = good.clone();
            bytes[place] ^= flip;
            bytes
        };
        // The flags, a flip that leaves the curve half the time, and then x = 0.
        let mut cases =
            vec![changed(0, 0x20), changed(0, 0x40), changed(0, 0x80), changed(20, len as u8)];
        cases.push([&[0x80], &vec![0; good.len() - 1][..]].concat());
        cases.extend([encode(Affine::default()), encode(outsider(random)), good.clone()]);
        cases.push(plus_modulus::<F>(random));
        let encodings = cycled(&Vec::from_iter(cases.iter().map(Vec::as_slice)), len);

        let read = |bytes: &&[u8]| Affine::<F>::read_trusted(&mut Reader::new(bytes)).ok();
        assert_eq!(
            *Affine::decompress_each(&encodings),
            Vec::from_iter(encodings.iter().map(read))
        );
        for bytes in [encodings.concat(), good.repeat(len)] {
            let reader = &mut Reader::new(&bytes);
            let expected: Result<Vec<_>, _> = (0..len).map(|_| Affine::<F>::read(reader)).collect();
            assert_eq!(Affine::read_many(&mut Reader::new(&bytes), len), expected);
        }
    });
}

/// A second encoding of a good point, with p added to the last part of x.
fn plus_modulus<F: Field>(random: &mut Random) -> Vec<u8> {
    loop {
        let mut bytes = random.member::<F>().to_bytes().as_ref().to_vec();
        let (flags, mut carry) = (bytes[0] & 0xe0, 0);
        let modulus = crate::lanes::montgomery::MODULUS.into_iter().flat_map(u64::to_le_bytes);
        for (byte, term) in bytes.iter_mut().rev().zip(modulus) {
            carry += u16::from(*byte) + u16::from(term);
            (*byte, carry) = (carry as u8, carry >> 8);
        }
        if bytes[0] & 0xe0 == flags {
            return bytes;
        }
    }
}

#[test]
fn powers_in_gt() {
    let random = &mut Random::new(5);
    let [a, b] = [(); 2].map(|()| bare_pairing(&random.member(), &random.member()));
    let with_table = FixedGt::new(a);
    with_table.precompute();
    at_every_length(|len, random| {
        let (mut bases, exponents) =
            (cycled(&[a, Gt::default(), b], len), awkward_scalars(len, random));
        let expected = Vec::from_iter(bases.iter().zip(&exponents).map(|(base, &by)| base.pow(by)));
        Gt::pow_each(&mut bases, &exponents);
        assert_eq!(bases, expected);

        let expected = Vec::from_iter(exponents.iter().map(|&exponent| a.pow(exponent)));
        assert_eq!(*with_table.pow_many(&exponents), expected);
        assert_eq!(*FixedGt::new(a).pow_many(&exponents), expected);
    });
}

#[test]
fn pairings() {
    let product = |pairs: &[(G1Affine, G2Affine)]| {
        pairs.iter().fold(Gt::default(), |product, (p, q)| product * bare_pairing(p, q))
    };
    at_every_length(|len, random| {
        let (p, mut q) = (awkward_points(len, random), awkward_points(len, random));
        q.rotate_left(len.min(2));
        let pairs = Vec::from_iter(p.into_iter().zip(q));
        assert_eq!(Gt::pairing_product(&pairs), product(&pairs));

        // Products of none to three pairs.
        let products = Vec::from_iter((0..len).map(|i| &pairs[i..len.min(i + (i + len) % 4)]));
        let expected = Vec::from_iter(products.iter().map(|pairs| product(pairs)));
        assert_eq!(*Gt::pairing_products(&products), expected);
    });
}

#[test]
fn pairings_with_one_point() {
    at_every_length(|len, random| {
        let (points, q) = (cycled(&[(); 3].map(|()| random.member()), len), random.member());
        let expected = Vec::from_iter(points.iter().map(|p| bare_pairing(p, &q)));
        assert_eq!(*Gt::pair_each(&points, &q), expected);
    });
}

/// The lanes share an inversion, which a zero would make zero for all.
#[test]
fn a_miller_loop_that_gives_zero_spoils_no_other_lane() {
    let (mut zero, value) = (Gt::default(), Random::new(6).element::<Gt>());
    scan::Limbs::limbs_mut(&mut zero).fill(0);
    let mut expected = Gt::default();
    // SAFETY: both pointers come from references of the right types.
    unsafe { blst::blst_final_exp(&mut expected.0, &value.0) };
    for lanes in all_lanes() {
        for len in WIDTH..WIDTH + 3 {
            let mut values = cycled(&[zero, value, value], len);
            lanes.final_exponentiations(&mut values);
            assert_eq!(values, cycled(&[zero, expected, expected], len));
        }
    }
}
