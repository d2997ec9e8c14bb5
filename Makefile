PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
NATIVE = onert_cli/backends/train/native
CORPUS ?= $(ONERT_TRAIN_CORPUS)
# The models of the corpus that must be refused: this one loops on its data.
REFUSED ?= one_while
# Containers often set this, and each of the tests' hundreds of processes would then compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-install lint corpus fuzz bench quality build docs schema

demo: $(VENV)/.installed
	$(BIN)/onert-train fit sample_models/digits.circle -o digits.trained.circle \
		--data sample_models/digits_train_x.npy --labels sample_models/digits_train_y.npy \
		--val-data sample_models/digits_test_x.npy --val-labels sample_models/digits_test_y.npy

test: $(VENV)/.test
	$(BIN)/python -m pytest -q -n auto --dist worksteal

test-install:
	$(PYTHON) tests/packaging/install.py $(ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

corpus: $(VENV)/.test
	$(BIN)/python -m tests.corpus $(CORPUS) --refused $(REFUSED)

fuzz: $(VENV)/.test
	$(BIN)/python -m tests.fuzz $(ARGS)

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

quality: $(VENV)/.quality
	$(BIN)/python -m benchmarks.quality $(ARGS)

build: $(VENV)/.installed

docs: $(VENV)/.installed
	$(BIN)/python docs/generate_operators.py

# Needs flatc. The test extra brings the bindings of TFLite and circle.
schema: $(VENV)/.test
	$(BIN)/python -m schema.generate

# An editable install, which compiles the kernels in place. Each stamp but the first is named after its extra,
# and `test` includes `lint`.
$(addprefix $(VENV)/.,installed test lint bench quality): $(VENV)/.%: pyproject.toml setup.py $(wildcard $(NATIVE)/c/*)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e '.$(filter-out [installed],[$*])'
	touch $(VENV)/.installed $@ $(if $(filter test,$*),$(VENV)/.lint)

# These run the kernels in tests/native/server.c, a process of their own that the usual tests talk to.
SERVER = -std=c11 -pthread -ffp-contract=fast -I$(NATIVE)/c tests/native/server.c
KERNEL_SOURCES = $(filter-out %/module.c,$(wildcard $(NATIVE)/c/*.c))
SANITIZERS = -fsanitize=address,undefined -fno-sanitize-recover=all
KERNEL_TESTS = $(BIN)/python -m pytest -q tests/native

.PHONY: sanitize test-aarch64 test-16-lanes
# At -O1, since the checked, unrolled kernels take four times as long to compile at -O2.
sanitize: $(VENV)/.test
	rm -rf build/sanitize
	$(BIN)/python setup.py -q build_py --build-lib build/sanitize
	cd build/sanitize && $(CC) $(SANITIZERS) -std=c11 -O1 -fPIC -w -c $(abspath $(wildcard $(NATIVE)/c/*.c)) \
		-I$$($(abspath $(BIN))/python -c 'import sysconfig; print(sysconfig.get_path("include"))')
	$(CC) $(SANITIZERS) -shared -pthread build/sanitize/*.o -o build/sanitize/$(NATIVE)/_kernels.abi3.so
	$(CC) $(SANITIZERS) $(SERVER) $(KERNEL_SOURCES:$(NATIVE)/c/%.c=build/sanitize/%.o) -lm -o build/sanitize/server
	LD_PRELOAD=$$($(CC) -print-file-name=libasan.so) ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc \
		KERNEL_SERVER=build/sanitize/server $(KERNEL_TESTS) --capture=sys -o "pythonpath=build/sanitize ."

test-aarch64: $(VENV)/.test
	mkdir -p build
	aarch64-linux-gnu-gcc -O2 -static $(SERVER) $(KERNEL_SOURCES) -lm -o build/server-aarch64
	KERNEL_SERVER="qemu-aarch64 build/server-aarch64" $(KERNEL_TESTS) -k native-baseline

# The vector width of AVX-512, for processors that lack it.
test-16-lanes: $(VENV)/.test
	mkdir -p build
	$(CC) -O1 -DWIDE -Wno-psabi $(SERVER) $(KERNEL_SOURCES) -lm -o build/server-16-lanes
	KERNEL_SERVER=build/server-16-lanes $(KERNEL_TESTS) -k native-baseline
