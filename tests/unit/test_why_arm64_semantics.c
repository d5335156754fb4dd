/* What `why` makes of arm64's instructions. */
#include "why/abstract_state.h"

#define NZCV_SHIFT 28

/* Each ran under QEMU, with these in x0 to x2 and NZCV, and left this in x0 and NZCV. */
/* clang-format off */
static const struct example {
	const char *text;
	uint32_t word;
	uint64_t registers[3], flags, result, result_flags;
} examples[] = {
	{ "mov w0, #-22", 0x128002a0, { 0x1, 0xffffffff, 0x80000001 }, 0x8, 0xffffffea, 0x8 },
	{ "mov x0, #-4096", 0x9281ffe0, { 0x1387a6ff2e2dbd3d, 0x80000000, 0x7fffffffffffffff }, 0xc, 0xfffffffffffff000, 0xc },
	{ "movk w0, #0x4004, lsl #16", 0x72a80080, { 0x1226684b7aa33c99, 0x7fffffffffffffff, 0xf87cf605fb570bf7 }, 0x5, 0x40043c99, 0x5 },
	{ "mov w0, #0x55555555", 0x3200f3e0, { 0x7fffffffffffffff, 0xf6d2237d0e5ac315, 0xfc4f771055018422 }, 0xb, 0x55555555, 0xb },
	{ "mvn w0, w1", 0x2a2103e0, { 0xfffffffffffffffe, 0xa7b68302cb45ff36, 0x1 }, 0x5, 0x34ba00c9, 0x5 },
	{ "neg w0, w1", 0x4b0103e0, { 0x8000000000000000, 0x80000000, 0x80000000 }, 0x4, 0x80000000, 0x4 },
	{ "add w0, w1, w2, lsl #3", 0xb020c20, { 0x80000000, 0x15c93e47873a9e69, 0x80000001 }, 0xa, 0x873a9e71, 0xa },
	{ "sub x0, x1, w2, sxtw #2", 0xcb22c820, { 0x80000001, 0x1, 0x8000000000000001 }, 0x3, 0xfffffffffffffffd, 0x3 },
	{ "sub x0, x1, #0x10, lsl #12", 0xd1404020, { 0x8000000000000000, 0xfffffffffffffffe, 0x8000000000000001 }, 0x7, 0xfffffffffffefffe, 0x7 },
	{ "and w0, w1, #0xff", 0x12001c20, { 0xfffffffe, 0x8000000000000000, 0xfffffffe }, 0x9, 0x0, 0x9 },
	{ "and x0, x1, #0xfffffffffffff000", 0x9274cc20, { 0xcfbb8459cd810581, 0xfffffffe, 0x1 }, 0xf, 0xfffff000, 0xf },
	{ "bic w0, w1, w2", 0xa220020, { 0x1, 0x21de995ad06b2650, 0x8000000000000001 }, 0x1, 0xd06b2650, 0x1 },
	{ "eor x0, x1, x2, asr #63", 0xca82fc20, { 0x80000000, 0x683d7be46c5ce0fd, 0xffffffff }, 0x2, 0x683d7be46c5ce0fd, 0x2 },
	{ "orr w0, w1, w2, lsr #4", 0x2a421020, { 0x1, 0xa655a2e5a7cd4626, 0x0 }, 0x4, 0xa7cd4626, 0x4 },
	{ "lsl w0, w1, #5", 0x531b6820, { 0x87c2486de72697f2, 0x8db433d950bbb10d, 0xfad971b867f48fd8 }, 0x2, 0x177621a0, 0x2 },
	{ "asr w0, w1, #31", 0x131f7c20, { 0x6d536027a0de5cb0, 0x0, 0x80000000 }, 0xb, 0x0, 0xb },
	{ "lsr x0, x1, x2", 0x9ac22420, { 0xb0ef5c9c9565d907, 0x24121e6c939b1333, 0x2 }, 0x2, 0x904879b24e6c4cc, 0x2 },
	{ "sxtw x0, w1", 0x93407c20, { 0x2, 0x440feef7a1943ea9, 0x8000000000000000 }, 0xa, 0xffffffffa1943ea9, 0xa },
	{ "ubfx x0, x1, #3, #5", 0xd3431c20, { 0x80000000, 0x80000001, 0x80000000 }, 0x7, 0x0, 0x7 },
	{ "ubfiz w0, w1, #4, #8", 0x531c1c20, { 0x80000001, 0x2, 0x80000001 }, 0xb, 0x20, 0xb },
	{ "cmp w1, w2", 0x6b02003f, { 0xa179bd5dd411c37, 0xfffffffffffffffe, 0x80000001 }, 0x6, 0xa179bd5dd411c37, 0x2 },
	{ "cmp w1, w2", 0x6b02003f, { 0x80000000, 0x2, 0xfcf0e0611e0df487 }, 0x9, 0x80000000, 0x8 },
	{ "cmp w1, w2", 0x6b02003f, { 0xfffffffffffffffe, 0xb19afaec4b75abef, 0x80000001 }, 0x5, 0xfffffffffffffffe, 0x9 },
	{ "cmn w1, #22", 0x3100583f, { 0x2, 0x8000000000000001, 0x466be15e5f3b6c3a }, 0xa, 0x2, 0x0 },
	{ "cmn w1, #22", 0x3100583f, { 0x4e0cdd85ca5463f1, 0x651893d2cd933e5e, 0x1 }, 0xa, 0x4e0cdd85ca5463f1, 0x8 },
	{ "cmn w1, #22", 0x3100583f, { 0x2, 0xffffffff, 0x1 }, 0xf, 0x2, 0x2 },
	{ "cmn x1, #1, lsl #12", 0xb140043f, { 0x2, 0x8000000000000001, 0x80000000 }, 0x0, 0x2, 0x8 },
	{ "cmn x1, #1, lsl #12", 0xb140043f, { 0x0, 0xf9994e195ca0d608, 0xb3740375d277bf4d }, 0xe, 0x0, 0x8 },
	{ "cmn x1, #1, lsl #12", 0xb140043f, { 0x6af050cbd611ac2f, 0x89b36c68fcfe42b, 0x333952f2ee8304ac }, 0x4, 0x6af050cbd611ac2f, 0x0 },
	{ "tst x1, #0x80000000", 0xf261003f, { 0x1, 0x1, 0x0 }, 0x1, 0x1, 0x4 },
	{ "subs x0, x1, #3", 0xf1000c20, { 0xa813979720aea874, 0xfffffffe, 0x27b304e737423f79 }, 0x3, 0xfffffffb, 0x2 },
	{ "csel w0, w1, w2, lt", 0x1a82b020, { 0x1, 0x96b4c36f8c6a2df8, 0x80000000 }, 0xb, 0x80000000, 0xb },
	{ "csel w0, w1, w2, lt", 0x1a82b020, { 0x602a1f0d4d3cd939, 0x0, 0x46983ecd980655c4 }, 0x9, 0x980655c4, 0x9 },
	{ "csel w0, w1, w2, lt", 0x1a82b020, { 0x8000000000000001, 0xffffffff, 0xe13a9207db69c5fd }, 0x3, 0xffffffff, 0x3 },
	{ "cset w0, hi", 0x1a9f97e0, { 0xe57c8574867c83a1, 0x8000000000000001, 0xa8475f7e3a4fec9a }, 0xd, 0x0, 0xd },
	{ "cset w0, hi", 0x1a9f97e0, { 0x7fffffff, 0xffffffff, 0xffffffff }, 0xa, 0x1, 0xa },
	{ "cset w0, hi", 0x1a9f97e0, { 0x7fffffffffffffff, 0x80000000, 0x80000001 }, 0xd, 0x0, 0xd },
	{ "csetm x0, ne", 0xda9f03e0, { 0x3886dc7796951bb2, 0x2, 0xffffffff }, 0x4, 0x0, 0x4 },
	{ "csetm x0, ne", 0xda9f03e0, { 0x2f506c58b6dfd06b, 0x8000000000000000, 0x69df087cc8e4903d }, 0xe, 0x0, 0xe },
	{ "csetm x0, ne", 0xda9f03e0, { 0x7fffffff, 0x80000001, 0x5ad0b37bae204ad1 }, 0x6, 0x0, 0x6 },
	{ "csinc w0, w1, w2, cc", 0x1a823420, { 0x7fffffff, 0x7fffffffffffffff, 0x80000001 }, 0xa, 0x80000002, 0xa },
	{ "csinc w0, w1, w2, cc", 0x1a823420, { 0x8000000000000000, 0x8000000000000001, 0xd9421a3b97888152 }, 0xb, 0x97888153, 0xb },
	{ "csinc w0, w1, w2, cc", 0x1a823420, { 0x80000000, 0xd080f714f5218352, 0x8000000000000000 }, 0xf, 0x1, 0xf },
	{ "cneg w0, w1, mi", 0x5a815420, { 0xfffffffffffffffe, 0x8000000000000000, 0x24f3337a2f5fa68d }, 0x1, 0x0, 0x1 },
	{ "cneg w0, w1, mi", 0x5a815420, { 0x697477eaca252537, 0x0, 0xfffffffffffffffe }, 0x4, 0x0, 0x4 },
	{ "cneg w0, w1, mi", 0x5a815420, { 0x1, 0x80000000, 0x80000001 }, 0xf, 0x80000000, 0xf },
	{ "csinv x0, x1, xzr, ge", 0xda9fa020, { 0x8000000000000000, 0xe7022b7371066383, 0x2c2874e1179d7cef }, 0x6, 0xe7022b7371066383, 0x6 },
	{ "csinv x0, x1, xzr, ge", 0xda9fa020, { 0x8000000000000000, 0x80000001, 0x9790d965c27c7c90 }, 0x8, 0xffffffffffffffff, 0x8 },
	{ "csinv x0, x1, xzr, ge", 0xda9fa020, { 0x147d6be36f5ecc2d, 0xfffffffffffffffe, 0x9bee3aed0909dd6d }, 0x1, 0xffffffffffffffff, 0x1 },
	{ "ccmp w1, #4, #2, eq", 0x7a440822, { 0x23416998398f0f32, 0x0, 0x7fffffff }, 0xa, 0x23416998398f0f32, 0x2 },
	{ "ccmp w1, #4, #2, eq", 0x7a440822, { 0x8000000000000001, 0x603c861c041518db, 0x8000000000000000 }, 0x1, 0x8000000000000001, 0x2 },
	{ "ccmp w1, #4, #2, eq", 0x7a440822, { 0x1, 0x7fffffff, 0x80000001 }, 0x8, 0x1, 0x2 },
	{ "ccmp x1, x2, #4, ne", 0xfa421024, { 0xb6b5f088ef146877, 0xc42af0811ae894ce, 0x6960a14ef85a94c7 }, 0x4, 0xb6b5f088ef146877, 0x4 },
	{ "ccmp x1, x2, #4, ne", 0xfa421024, { 0x80000000, 0x0, 0xcf2982a92833abdf }, 0x4, 0x80000000, 0x4 },
	{ "ccmp x1, x2, #4, ne", 0xfa421024, { 0x2, 0x8000000000000001, 0x7fffffff }, 0x3, 0x2, 0x3 },
	{ "ccmn w1, #1, #0, ls", 0x3a419820, { 0x2d3b92ec2e6d0ede, 0xfffffffffffffffe, 0x8000000000000000 }, 0xa, 0x2d3b92ec2e6d0ede, 0x0 },
	{ "ccmn w1, #1, #0, ls", 0x3a419820, { 0x80000000, 0x2148d4d3250291c4, 0xffffffffffffffff }, 0xe, 0x80000000, 0x0 },
	{ "ccmn w1, #1, #0, ls", 0x3a419820, { 0x8000000000000000, 0x2, 0x172395d65d13bda8 }, 0x4, 0x8000000000000000, 0x0 },
};
/* clang-format on */

static void run(struct abstract_state *state, uint32_t word)
{
	struct operation operation = arm64_lift_plain(word);

	state_run(state, &operation, state_condition(state, &operation) == TRUTH_YES,
		  (struct provenance){ 0 });
}

static void test_arithmetic_gives_what_a_processor_does(void)
{
	for (const struct example *each = examples; each < examples + G_N_ELEMENTS(examples);
	     each++) {
		struct abstract_state state;

		g_test_message("%s", each->text);
		state_init(&state, &arm64_semantics);
		for (size_t i = 0; i < G_N_ELEMENTS(each->registers); i++)
			state.registers[i] = (struct abstract_value){ .bits = each->registers[i],
								      .kind = ABSTRACT_NUMBER,
								      .size = 8 };
		state.flags = arm64_semantics.flags_read(each->flags << NZCV_SHIFT);
		state.flags_known = FLAGS_ALL;
		run(&state, each->word);
		g_assert_true(value_is(&state.registers[0], (int64_t)each->result, 8));
		g_assert_cmpuint(state.flags_known | FLAG_CARRY, ==, FLAGS_ALL);
		g_assert_cmpuint(state.flags & state.flags_known, ==,
				 arm64_semantics.flags_read(each->result_flags << NZCV_SHIFT) &
					 state.flags_known);
	}
}

static void test_a_pair_goes_through_the_stack_and_moves_its_pointer(void)
{
	struct abstract_state state;

	state_init(&state, &arm64_semantics);
	run(&state, 0x928002a0); /* mov x0, #-22 */
	run(&state, 0xd28000e1); /* mov x1, #7 */
	run(&state, 0xa9be07e0); /* stp x0, x1, [sp, #-32]! */
	g_assert_cmpint((int64_t)state.registers[arm64_semantics.stack].bits, ==, -32);
	run(&state, 0xb98003e4); /* ldrsw x4, [sp] */
	run(&state, 0xa8c20be3); /* ldp x3, x2, [sp], #32 */
	g_assert_true(value_is(&state.registers[4], -22, 8));
	g_assert_true(value_is(&state.registers[3], -22, 8));
	g_assert_true(value_is(&state.registers[2], 7, 8));
	g_assert_cmpint((int64_t)state.registers[arm64_semantics.stack].bits, ==, 0);
}

static void test_two_widths_of_one_register_are_not_the_same_value(void)
{
	struct abstract_state state;

	state_init(&state, &arm64_semantics);
	run(&state, 0xcb202000); /* sub x0, x0, w0, uxth */
	g_assert_cmpint(state.registers[0].kind, ==, ABSTRACT_UNKNOWN);
}

#define ADD(name) g_test_add_func("/why/arm64/" #name, test_##name)

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD(arithmetic_gives_what_a_processor_does);
	ADD(a_pair_goes_through_the_stack_and_moves_its_pointer);
	ADD(two_widths_of_one_register_are_not_the_same_value);
	return g_test_run();
}
