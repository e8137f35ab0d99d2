//! No call leaves a value on the stack or in a vector register.

use std::hint::black_box;

use super::{Random, all_lanes};
use crate::digits::{ROW_LEN, WINDOWS};
use crate::lanes::{CurveLanes, Lanes, WIDTH};
use crate::{Field, Fp, Fp2, Point, bare_pairing};

const PAINT: u64 = 0xa5a5_a5a5_a5a5_a5a5;
const PAINTED_WORDS: usize = 64 * 1024;
/// The frames above the wiped stack, which hold the caller's arguments and the result.
const OWN_WORDS: usize = 1024;

/// Fills the stack below the caller, and returns the lowest address filled.
#[inline(never)]
fn paint_stack() -> usize {
    black_box(&[black_box(PAINT); PAINTED_WORDS]).as_ptr().expose_provenance()
}

#[track_caller]
#[inline(never)]
fn assert_wipes(call: &mut dyn FnMut()) {
    let start = std::ptr::with_exposed_provenance::<u64>(paint_stack());
    call();
    #[cfg(ifma)]
    let registers = upper_registers();
    let mut left = 0;
    for index in 0..PAINTED_WORDS - OWN_WORDS {
        // SAFETY: the address is in this thread's stack, and a volatile read may look at dead frames.
        let word = unsafe { start.add(index).read_volatile() };
        left += usize::from(word != 0 && word != PAINT);
    }
    // The wiping function's own call leaves a return address and the like. One vector is 8 words.
    assert!(left < WIDTH, "{left} words are left on the stack");
    #[cfg(ifma)]
    assert_eq!(registers, [0; WIDTH]);
}

/// The OR of the registers that only AVX-512 has. The caller's own code may use the lower ones.
#[cfg(ifma)]
#[inline(always)]
fn upper_registers() -> [u64; WIDTH] {
    let mut any = [0; WIDTH];
    if IS_IFMA.get() {
        // SAFETY: the processor has AVX-512, and the buffer has a vector's size.
        unsafe {
            std::arch::asm!(
                ".irp n, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31",
                "vporq zmm16, zmm16, zmm\\n",
                ".endr",
                "vmovdqu64 [{0}], zmm16",
                in(reg) any.as_mut_ptr(),
                out("zmm16") _,
            );
        }
    }
    any
}

thread_local! {
    static IS_IFMA: std::cell::Cell<bool> = false.into();
}

fn check_curve<F: Field>(lanes: &dyn CurveLanes<F>, random: &mut Random) {
    let (scalars, point) = (random.scalars(24 * WIDTH), random.member::<F>());
    let (mut points, few) = (vec![point; WINDOWS * ROW_LEN], &scalars[..WIDTH]);
    let table = lanes.table(&points);
    assert_wipes(&mut || lanes.square_roots(&mut [point.x]));
    assert_wipes(&mut || lanes.check_subgroup(&[point], &mut [false]));
    assert_wipes(&mut || lanes.mul_each(&mut [Point::from(point)], &few[..1]));
    assert_wipes(&mut || _ = lanes.sum_columns(&points[..20]));
    assert_wipes(&mut || _ = lanes.sum_of_products_vartime(&points[..WIDTH], few));
    points.fill(random.member());
    for scalars in [few, &scalars] {
        assert_wipes(&mut || {
            lanes.add_multiples(&mut points[..scalars.len()], &[(&table, scalars)])
        });
    }
}

fn check_gt(lanes: &dyn Lanes, random: &mut Random) {
    let (pair, exponents) = ((random.member(), random.member()), random.scalars(1));
    let mut values = vec![bare_pairing(&pair.0, &pair.1); WINDOWS * ROW_LEN];
    let (table, values) = (lanes.gt_table(&values), &mut values[..1]);
    assert_wipes(&mut || lanes.miller_loops(values, &[&[pair, pair]]));
    assert_wipes(&mut || lanes.final_exponentiations(values));
    assert_wipes(&mut || lanes.pow_each(values, &exponents));
    assert_wipes(&mut || lanes.gt_powers(values, (&table, &exponents)));
}

#[test]
fn every_call_wipes_its_stack_and_registers() {
    for (index, lanes) in all_lanes().into_iter().enumerate() {
        IS_IFMA.set(index > 0);
        let random = &mut Random::new(index);
        check_curve::<Fp>(lanes, random);
        check_curve::<Fp2>(lanes, random);
        check_gt(lanes, random);
    }
}
