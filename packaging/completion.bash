# shellcheck shell=bash disable=SC2034,SC2154
# Bash completion for linetrace. Subcommands and options come from its own --help.

# Offers the lines of standard input that start with $cur, and expands nothing in them.
_linetrace_offer() {
	local word
	while IFS= read -r word; do
		if [[ $word == "$cur"* ]]; then COMPREPLY+=("$word"); fi
	done
}

# Offers the functions of the program, module or kernel that the options so far have named.
_linetrace_functions() {
	local i value finder=() program=()
	for ((i = 1; i < cword - 1; i++)); do
		value=${words[i + 1]/#\~\//$HOME/}
		case ${words[i]} in
		-x) program=(-x "$value") ;;
		--vmlinux | --kmod) finder+=("${words[i]}" "$value") ;;
		--vmlinux=* | --kmod=*) finder+=("${words[i]}") ;;
		esac
	done
	cur=${cur#[\"\']}
	# A download from debuginfod is too slow for a key press.
	_linetrace_offer < <(DEBUGINFOD_URLS='' "$linetrace" list "${finder[@]}" "${program[@]}" \
		--functions "$cur*" 2>/dev/null | cut -f 1)
	__ltrim_colon_completions "$cur"
}

_linetrace() {
	local cur prev words cword split i
	_init_completion -s -n : || return
	local linetrace=${words[0]%-cmd-record} subcommand=${words[1]}
	linetrace=${linetrace/#\~\//$HOME/}

	if [[ ${words[0]} == *-cmd-record ]]; then
		subcommand=record
	elif ((cword == 1)); then
		_linetrace_offer < <("$linetrace" --help 2>/dev/null | sed -n 's/^  \([a-z]\{1,8\}\)  .*/\1/p'
			printf '%s\n' --help --version)
		return
	fi
	for ((i = 1; i < COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i]} == -- ]]; then
			_command_offset $((i + 1))
			return
		fi
	done

	case $prev in
	-L | --functions | --stop-at) _linetrace_functions ;;
	-x)
		_filedir
		_linetrace_offer < <(compgen -c -- "$cur"; echo libc)
		;;
	--format)
		_linetrace_offer < <(printf '%s\n' text json
			[[ $subcommand != @(annotate|cover) ]] || printf '%s\n' html lcov lcov2 gcov cobertura
			[[ $subcommand != annotate ]] || printf '%s\n' perfetto folded quickfix)
		;;
	--depth) _linetrace_offer < <(printf '%s\n' file all) ;;
	--follow) _linetrace_offer < <(printf '%s\n' 1 2 3 all) ;;
	--when | --slower-than | --count) ;;
	--pid | --tid) _pids ;;
	--comm) _pnames ;;
	--cgroup) _filedir -d ;;
	--user) _linetrace_offer < <(compgen -u) ;;
	--buffer-size | --duration | --max-sites | --fail-under | --filter | --group | --errno | --syscall) ;;
	*)
		if [[ $cur == -* ]]; then
			_linetrace_offer < <("$linetrace" "$subcommand" --help 2>/dev/null |
				grep '^ *-' | grep -oE -- '(^| )(--[a-z][a-z-]+|-[a-zA-Z])\b' | tr -d ' ' | sort -u)
		else
			_filedir
		fi
		;;
	esac
}

complete -F _linetrace linetrace linetrace-cmd-record
